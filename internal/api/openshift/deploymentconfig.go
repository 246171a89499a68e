package openshift

import (
	"context"
	"maps"
	"slices"
	"strings"

	osappsv1 "github.com/openshift/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/coracle/coracle/internal/api/kinds/check"
	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/api/kinds/podspec"
	"github.com/coracle/coracle/internal/api/kinds/table"
	"github.com/coracle/coracle/internal/dcrollout"
)

type config = osappsv1.DeploymentConfig

func deploymentConfigs() kind.Kind {
	return &kind.Of[*config]{
		Version:    osappsv1.GroupVersion,
		Resource:   "deploymentconfigs",
		ShortNames: []string{"dc"},
		Categories: []string{"all"},
		Default:    defaultConfig,
		Disabled:   podspec.Disabled("spec.template.spec"),
		Generation: kind.Spec[*config],
		Validate:   validateConfig,
		Columns:    []table.Column{table.Name, table.Integer("Revision"), table.Integer("Desired"), table.Integer("Current"), table.Text("Triggered By")},
		Row: func(dc *config) []any {
			return []any{dc.Name, dc.Status.LatestVersion, dc.Spec.Replicas, dc.Status.UpdatedReplicas, triggeredBy(dc)}
		},
		Status: &kind.Status[*config]{Validate: func(at check.At, dc, old *config) {
			if dc.Status.LatestVersion < old.Status.LatestVersion {
				at.Child("status", "latestVersion").Invalid(dc.Status.LatestVersion, "latestVersion cannot be decremented")
			}
		}},
		Scale: func(dc *config) (*int32, int32, *metav1.LabelSelector) {
			return &dc.Spec.Replicas, dc.Status.Replicas, &metav1.LabelSelector{MatchLabels: dc.Spec.Selector}
		},
	}
}

func triggeredBy(dc *config) string {
	var triggers []string
	for _, trigger := range dc.Spec.Triggers {
		if image := trigger.ImageChangeParams; image != nil {
			triggers = append(triggers, "image("+image.From.Name+")")
		} else {
			triggers = append(triggers, "config")
		}
	}
	slices.Sort(triggers)
	return strings.Join(slices.Compact(triggers), ",")
}

func defaultConfig(dc *config) {
	spec := &dc.Spec
	if spec.Triggers == nil {
		spec.Triggers = osappsv1.DeploymentTriggerPolicies{{Type: osappsv1.DeploymentTriggerOnConfigChange}}
	}
	kind.FillPointer(&spec.RevisionHistoryLimit, 10)
	if spec.Template != nil {
		podspec.DefaultTemplate(spec.Template)
		if len(spec.Selector) == 0 {
			spec.Selector = maps.Clone(spec.Template.Labels)
		}
	}
	strategy := &spec.Strategy
	kind.Fill(&strategy.Type, osappsv1.DeploymentStrategyTypeRolling)
	kind.FillPointer(&strategy.ActiveDeadlineSeconds, 21600)
	switch strategy.Type {
	case osappsv1.DeploymentStrategyTypeRolling:
		kind.FillPointer(&strategy.RollingParams, osappsv1.RollingDeploymentStrategyParams{})
		defaultRolling(strategy.RollingParams)
	case osappsv1.DeploymentStrategyTypeRecreate:
		kind.FillPointer(&strategy.RecreateParams, osappsv1.RecreateDeploymentStrategyParams{})
		kind.FillPointer(&strategy.RecreateParams.TimeoutSeconds, 600)
	}
}

func defaultRolling(params *osappsv1.RollingDeploymentStrategyParams) {
	kind.FillPointer(&params.UpdatePeriodSeconds, 1)
	kind.FillPointer(&params.IntervalSeconds, 1)
	kind.FillPointer(&params.TimeoutSeconds, 600)
	// A limit that is given, and is not zero, leaves the other at zero.
	if isZero(params.MaxSurge) && isZero(params.MaxUnavailable) {
		kind.FillPointer(&params.MaxSurge, intstr.FromString("25%"))
		kind.FillPointer(&params.MaxUnavailable, intstr.FromString("25%"))
	}
}

func isZero(limit *intstr.IntOrString) bool { return limit == nil || check.Magnitude(*limit) == 0 }

func validateConfig(at check.At, dc *config) {
	// The name, with a version, becomes the value of a label.
	if problems := check.LabelValue(dcrollout.Name(dc.Name, dc.Status.LatestVersion+1)); dc.Name != "" && len(problems) > 0 {
		at.Child("metadata", "name").Invalid(dc.Name, "with a version appended, it is not a valid label value: "+problems[0])
	}
	at, spec := at.Child("spec"), &dc.Spec
	check.NonNegative(at.Child("replicas"), &spec.Replicas)
	check.NonNegative(at.Child("minReadySeconds"), &spec.MinReadySeconds)
	check.NonNegative(at.Child("revisionHistoryLimit"), spec.RevisionHistoryLimit)
	validateStrategy(at.Child("strategy"), spec)
	for i, trigger := range spec.Triggers {
		at := at.Child("triggers").Index(i)
		check.NeedsOneOf(at.Child("type"), trigger.Type, osappsv1.DeploymentTriggerOnConfigChange, osappsv1.DeploymentTriggerOnImageChange)
		if trigger.Type == osappsv1.DeploymentTriggerOnImageChange && trigger.ImageChangeParams == nil {
			at.Child("imageChangeParams").Required("")
		}
	}
	validateTemplate(at, spec)
}

func validateTemplate(at check.At, spec *osappsv1.DeploymentConfigSpec) {
	if len(spec.Selector) == 0 {
		at.Child("selector").Invalid(spec.Selector, "selector cannot be empty")
	}
	if spec.Template == nil {
		at.Child("template").Required("")
		return
	}
	at.Child("selector").Labels(spec.Selector)
	podspec.ValidateSelected(at.Child("template"), spec.Template, labels.SelectorFromValidatedSet(spec.Selector))
	podspec.ValidateTemplate(at.Child("template"), spec.Template)
	podspec.ValidateLasting(at.Child("template"), spec.Template, "DeploymentConfig")
}

func validateStrategy(at check.At, spec *osappsv1.DeploymentConfigSpec) {
	const positive = "must be >0"
	strategy := &spec.Strategy
	check.OneOf(at.Child("type"), strategy.Type, osappsv1.DeploymentStrategyTypeRolling, osappsv1.DeploymentStrategyTypeRecreate, osappsv1.DeploymentStrategyTypeCustom)
	check.AtLeast(at.Child("activeDeadlineSeconds"), strategy.ActiveDeadlineSeconds, 1, positive)
	timeout := func(at check.At, seconds *int64) {
		check.AtLeast(at.Child("timeoutSeconds"), seconds, 1, positive)
		if seconds != nil && *seconds > 0 && int64(spec.MinReadySeconds) >= *seconds {
			at.Root().Child("spec", "minReadySeconds").Invalidf(spec.MinReadySeconds, "must be less than the deployment timeout (%ds)", *seconds)
		}
	}
	if params := strategy.RecreateParams; params != nil && strategy.Type == osappsv1.DeploymentStrategyTypeRecreate {
		timeout(at.Child("recreateParams"), params.TimeoutSeconds)
	}
	params := strategy.RollingParams
	if params == nil || strategy.Type != osappsv1.DeploymentStrategyTypeRolling {
		return
	}
	at = at.Child("rollingParams")
	timeout(at, params.TimeoutSeconds)
	check.AtLeast(at.Child("updatePeriodSeconds"), params.UpdatePeriodSeconds, 1, positive)
	check.AtLeast(at.Child("intervalSeconds"), params.IntervalSeconds, 1, positive)
	if params.MaxSurge != nil {
		at.Child("maxSurge").CountOrPercent(*params.MaxSurge)
	}
	if params.MaxUnavailable != nil {
		at.Child("maxUnavailable").CountOrShare(*params.MaxUnavailable)
		if isZero(params.MaxSurge) && isZero(params.MaxUnavailable) {
			at.Child("maxUnavailable").Invalid(*params.MaxUnavailable, "cannot be 0 when maxSurge is 0 as well")
		}
	}
}

// versionedUpdate lets an ordinary update raise status.latestVersion, which is how a rollout is asked for.
type versionedUpdate struct{ rest.RESTUpdateStrategy }

func (s versionedUpdate) PrepareForUpdate(ctx context.Context, obj, oldObj runtime.Object) {
	dc, old := obj.(*config), oldObj.(*config)
	asked := dc.Status
	s.RESTUpdateStrategy.PrepareForUpdate(ctx, dc, old)
	if asked.LatestVersion > old.Status.LatestVersion {
		dc.Status.LatestVersion, dc.Status.Details, dc.Generation = old.Status.LatestVersion+1, asked.Details, old.Generation+1
	}
}
