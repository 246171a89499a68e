package core

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/api/kinds/podspec"
)

func limitRanges() kind.Kind {
	return &kind.Of[*corev1.LimitRange]{
		Version:        corev1.SchemeGroupVersion,
		Resource:       "limitranges",
		ShortNames:     []string{"limits"},
		Default:        defaultLimitRange,
		CreateOnUpdate: true,
	}
}

func defaultLimitRange(r *corev1.LimitRange) {
	for i := range r.Spec.Limits {
		l := &r.Spec.Limits[i]
		if l.Type == corev1.LimitTypeContainer {
			fillResources(&l.Default, l.Max)
			fillResources(&l.DefaultRequest, l.Default)
			fillResources(&l.DefaultRequest, l.Min)
		}
		podspec.RoundUp(l.Max, l.Min, l.Default, l.DefaultRequest, l.MaxLimitRequestRatio)
	}
}
