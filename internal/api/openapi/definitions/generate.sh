#!/bin/sh
# Writes zz_generated.go. Run it after adding an API group or upgrading k8s.io/api.
set -eu

packages=
for package in admissionregistration/v1 apps/v1 authentication/v1 authorization/v1 autoscaling/v1 autoscaling/v2 \
	batch/v1 certificates/v1 coordination/v1 core/v1 discovery/v1 events/v1 flowcontrol/v1 networking/v1 node/v1 \
	policy/v1 rbac/v1 resource/v1 scheduling/v1 scheduling/v1alpha3 storage/v1; do
	packages="$packages k8s.io/api/$package"
done

# shellcheck disable=SC2086
go tool openapi-gen --output-dir . --output-file zz_generated.go --report-filename /dev/null \
	--output-pkg github.com/coracle/coracle/internal/api/openapi/definitions \
	$packages \
	k8s.io/apimachinery/pkg/api/resource \
	k8s.io/apimachinery/pkg/apis/meta/v1 \
	k8s.io/apimachinery/pkg/runtime \
	k8s.io/apimachinery/pkg/util/intstr \
	k8s.io/apimachinery/pkg/version \
	k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1 \
	k8s.io/kube-aggregator/pkg/apis/apiregistration/v1 \
	k8s.io/metrics/pkg/apis/metrics/v1 \
	k8s.io/metrics/pkg/apis/metrics/v1beta1 \
	github.com/openshift/api/apps/v1 \
	github.com/openshift/api/project/v1
