package podspec

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/internal/api/kinds/check"
	"github.com/coracle/coracle/internal/api/kinds/kind"
)

// ResolveLabelKeys writes a new pod's own label values into the selectors that ask for them by key.
func ResolveLabelKeys(pod *corev1.Pod) {
	require := func(selector *metav1.LabelSelector, keys []string, op metav1.LabelSelectorOperator) {
		for _, key := range keys {
			if value, ok := pod.Labels[key]; ok && selector != nil {
				selector.MatchExpressions = append(selector.MatchExpressions,
					metav1.LabelSelectorRequirement{Key: key, Operator: op, Values: []string{value}})
			}
		}
	}
	for _, term := range affinityTerms(pod.Spec.Affinity) {
		require(term.LabelSelector, term.MatchLabelKeys, metav1.LabelSelectorOpIn)
		require(term.LabelSelector, term.MismatchLabelKeys, metav1.LabelSelectorOpNotIn)
	}
	for _, spread := range pod.Spec.TopologySpreadConstraints {
		require(spread.LabelSelector, spread.MatchLabelKeys, metav1.LabelSelectorOpIn)
	}
}

// placedTerm is a pod affinity term and its path below the affinity.
type placedTerm struct {
	*corev1.PodAffinityTerm
	path string
}

func affinityTerms(a *corev1.Affinity) []placedTerm {
	var terms []placedTerm
	add := func(name string, of *corev1.PodAffinity) {
		if of == nil {
			return
		}
		for i := range of.RequiredDuringSchedulingIgnoredDuringExecution {
			terms = append(terms, placedTerm{&of.RequiredDuringSchedulingIgnoredDuringExecution[i], fmt.Sprintf("%s.%s[%d]", name, required, i)})
		}
		for i := range of.PreferredDuringSchedulingIgnoredDuringExecution {
			term := &of.PreferredDuringSchedulingIgnoredDuringExecution[i].PodAffinityTerm
			terms = append(terms, placedTerm{term, fmt.Sprintf("%s.%s[%d].podAffinityTerm", name, preferred, i)})
		}
	}
	if a != nil {
		add("podAffinity", a.PodAffinity)
		add("podAntiAffinity", (*corev1.PodAffinity)(a.PodAntiAffinity))
	}
	return terms
}

const (
	required  = "requiredDuringSchedulingIgnoredDuringExecution"
	preferred = "preferredDuringSchedulingIgnoredDuringExecution"

	// AppArmorAnnotation, followed by a container's name, is the older way to choose its profile.
	AppArmorAnnotation = "container.apparmor.security.beta.kubernetes.io/"
)

// AdoptAppArmorAnnotations copies the profiles that annotations name into the fields that replaced them.
func AdoptAppArmorAnnotations(pod *corev1.Pod) {
	if isWindows(&pod.Spec) {
		return
	}
	for _, c := range Containers(&pod.Spec) {
		profile := appArmorProfile(pod.Annotations[AppArmorAnnotation+c.Name])
		if profile == nil || check.Same(profile, pod.Spec.SecurityContext.AppArmorProfile) {
			continue
		}
		if name := profile.LocalhostProfile; name != nil && (*name == "" || *name != strings.TrimSpace(*name)) {
			continue
		}
		kind.FillPointer(&c.SecurityContext, corev1.SecurityContext{})
		kind.FillPointer(&c.SecurityContext.AppArmorProfile, *profile)
	}
}

// appArmorProfile reads an annotation's value, and returns nil if it names no profile.
func appArmorProfile(annotation string) *corev1.AppArmorProfile {
	name, local := strings.CutPrefix(annotation, "localhost/")
	switch {
	case local:
		return &corev1.AppArmorProfile{Type: corev1.AppArmorProfileTypeLocalhost, LocalhostProfile: &name}
	case annotation == "runtime/default":
		return &corev1.AppArmorProfile{Type: corev1.AppArmorProfileTypeRuntimeDefault}
	case annotation == "unconfined":
		return &corev1.AppArmorProfile{Type: corev1.AppArmorProfileTypeUnconfined}
	}
	return nil
}

func isWindows(spec *corev1.PodSpec) bool { return spec.OS != nil && spec.OS.Name == corev1.Windows }

// IsHugePages says whether a resource is one of the hugepages-SIZE family.
func IsHugePages(name corev1.ResourceName) bool {
	return strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix)
}
