package autoscaler

import (
	"fmt"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
)

// Reason is why a condition holds or an event happened, under upstream's name.
type Reason string

// The reasons of AbleToScale.
const (
	FailedGetScale      Reason = "FailedGetScale"
	SucceededGetScale   Reason = "SucceededGetScale"
	ReadyForNewScale    Reason = "ReadyForNewScale"
	ScaleUpStabilized   Reason = "ScaleUpStabilized"
	ScaleDownStabilized Reason = "ScaleDownStabilized"
	FailedUpdateScale   Reason = "FailedUpdateScale"
	SucceededRescale    Reason = "SucceededRescale"
)

// The reasons of ScalingActive.
const (
	ScalingDisabled                  Reason = "ScalingDisabled"
	InvalidSelector                  Reason = "InvalidSelector"
	AmbiguousSelector                Reason = "AmbiguousSelector"
	InvalidMetricSourceType          Reason = "InvalidMetricSourceType"
	FailedGetResourceMetric          Reason = "FailedGetResourceMetric"
	FailedGetContainerResourceMetric Reason = "FailedGetContainerResourceMetric"
	FailedGetPodsMetric              Reason = "FailedGetPodsMetric"
	FailedGetObjectMetric            Reason = "FailedGetObjectMetric"
	FailedGetExternalMetric          Reason = "FailedGetExternalMetric"
	ValidMetricFound                 Reason = "ValidMetricFound"
)

// The reasons of ScalingLimited.
const (
	DesiredWithinRange Reason = "DesiredWithinRange"
	TooFewReplicas     Reason = "TooFewReplicas"
	TooManyReplicas    Reason = "TooManyReplicas"
	ScaleUpLimit       Reason = "ScaleUpLimit"
	ScaleDownLimit     Reason = "ScaleDownLimit"
)

// The reasons that only events have.
const (
	SelectorRequired             Reason = "SelectorRequired"
	FailedComputeMetricsReplicas Reason = "FailedComputeMetricsReplicas"
	FailedRescale                Reason = "FailedRescale"
	FailedUpdateStatus           Reason = "FailedUpdateStatus"
	SuccessfulRescale            Reason = "SuccessfulRescale"
)

// Finding is a reason with its words.
type Finding struct {
	Reason  Reason
	Message string
}

// Condition is a finding about one of the autoscaler's conditions.
type Condition struct {
	Type   autoscalingv2.HorizontalPodAutoscalerConditionType
	Status corev1.ConditionStatus
	Finding
}

func findingf(reason Reason, format string, args ...any) Finding {
	return Finding{reason, fmt.Sprintf(format, args...)}
}

func able(is bool, f Finding) Condition    { return condition(autoscalingv2.AbleToScale, is, f) }
func active(is bool, f Finding) Condition  { return condition(autoscalingv2.ScalingActive, is, f) }
func limited(is bool, f Finding) Condition { return condition(autoscalingv2.ScalingLimited, is, f) }

func condition(kind autoscalingv2.HorizontalPodAutoscalerConditionType, is bool, f Finding) Condition {
	if is {
		return Condition{kind, corev1.ConditionTrue, f}
	}
	return Condition{kind, corev1.ConditionFalse, f}
}

// finding words a reason that has no particulars.
func (r Reason) finding() Finding {
	var message string
	switch r {
	case SucceededGetScale:
		message = "the HPA controller was able to get the target's current scale"
	case ReadyForNewScale:
		message = "recommended size matches current size"
	case ScaleUpStabilized:
		message = "recent recommendations were lower than current one, applying the lowest recent recommendation"
	case ScaleDownStabilized:
		message = "recent recommendations were higher than current one, applying the highest recent recommendation"
	case ScalingDisabled:
		message = "scaling is disabled since the replica count of the target is zero"
	case DesiredWithinRange:
		message = "the desired count is within the acceptable range"
	case TooFewReplicas:
		message = "the desired replica count is less than the minimum replica count"
	case TooManyReplicas:
		message = "the desired replica count is more than the maximum replica count"
	case ScaleUpLimit:
		message = "the desired replica count is increasing faster than the maximum scale rate"
	case ScaleDownLimit:
		message = "the desired replica count is decreasing faster than the maximum scale rate"
	}
	return Finding{r, message}
}
