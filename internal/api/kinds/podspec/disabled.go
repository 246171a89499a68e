package podspec

import (
	"slices"

	"github.com/coracle/coracle/internal/api/kinds/kind"
)

// Disabled lists, for kind.Of, the fields of the pod spec at a path that Kubernetes 1.34 does not act on.
func Disabled(spec string) []string {
	container := slices.Concat(
		[]string{"restartPolicyRules", "lifecycle.stopSignal", "env.valueFrom.fileKeyRef", "volumeMounts.bindMountOptions"},
		kind.Under("lifecycle", "postStart.httpGet.protocol", "preStop.httpGet.protocol"),
	)
	for _, probe := range []string{"livenessProbe", "readinessProbe", "startupProbe"} {
		container = append(container, kind.Under(probe, "httpGet.protocol", "grpc.mode")...)
	}
	volume := slices.Concat(
		[]string{"image", "emptyDir.mode", "projected.defaultUser"},
		kind.Under("secret", "defaultUser", "items.user"),
		kind.Under("configMap", "defaultUser", "items.user"),
		kind.Under("downwardAPI", "defaultUser", "items.user"),
		kind.Under("projected.sources", "clusterTrustBundle", "podCertificate", "serviceAccountToken.user",
			"secret.items.user", "configMap.items.user", "downwardAPI.items.user"),
	)
	return kind.Under(spec, slices.Concat(
		[]string{"hostnameOverride", "schedulingGroup", "evictionResponders"},
		[]string{"containers.restartPolicy", "ephemeralContainers.restartPolicy", "initContainers.restartPolicy!=Always"},
		kind.Under("volumes", volume...),
		kind.Under(initList, container...), kind.Under(mainList, container...), kind.Under(ephemeralList, container...),
	)...)
}
