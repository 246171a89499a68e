// Package label checks and converts the labels and taints that a user gives a node before there is an API server to ask.
package label

import (
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/coracle/coracle/internal/cluster/spec"
)

// Check returns the first reason for which the API would refuse a label or a taint with this key and value.
func Check(key, value string) error {
	if problems := append(validation.IsQualifiedName(key), validation.IsValidLabelValue(value)...); len(problems) > 0 {
		return errors.New(problems[0])
	}
	return nil
}

// CheckTaint is Check for a taint that comes after those others.
func CheckTaint(taint corev1.Taint, others []corev1.Taint) error {
	effects := []corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute}
	switch {
	case !slices.Contains(effects, taint.Effect):
		return fmt.Errorf("its effect is one of %v, not %q", effects, taint.Effect)
	case slices.ContainsFunc(others, func(other corev1.Taint) bool { return other.MatchTaint(&taint) }):
		return errors.New("another has the same key and effect")
	}
	return Check(taint.Key, taint.Value)
}

// Taints converts those of a node's description.
func Taints(described []spec.Taint) (taints []corev1.Taint) {
	for _, taint := range described {
		taints = append(taints, corev1.Taint{Key: taint.Key, Value: taint.Value, Effect: corev1.TaintEffect(taint.Effect)})
	}
	return taints
}
