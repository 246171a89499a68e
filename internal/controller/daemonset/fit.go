package daemonset

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"github.com/coracle/coracle/internal/controller/owned"
)

// templateGenerationLabel repeats the set's template generation on its pods, as upstream still does.
const templateGenerationLabel = "pod-template-generation"

// Fit says whether a node should run a set's pod.
type Fit string

// The ways in which a node fits.
const (
	Fits Fit = "Fits"
	// Tainted has a NoSchedule taint: it keeps the pod that it has, and gets no new one.
	Tainted Fit = "Tainted"
	// Evicting has a NoExecute taint.
	Evicting Fit = "Evicting"
	// NotSelected fails the template's nodeName, nodeSelector or node affinity.
	NotSelected Fit = "NotSelected"
)

// Fitter returns the test of a node for a set.
func Fitter(set *appsv1.DaemonSet) func(*corev1.Node) Fit {
	spec := &set.Spec.Template.Spec
	affinity, tolerations := nodeaffinity.NewRequiredNodeAffinity(spec.NodeSelector, spec.Affinity), tolerations(spec)
	return func(node *corev1.Node) Fit {
		if selected, err := affinity.Match(node); err != nil || !selected || (spec.NodeName != "" && spec.NodeName != node.Name) {
			return NotSelected
		}
		fit := Fits
		for _, taint := range node.Spec.Taints {
			switch {
			case corehelpers.TolerationsTolerateTaint(klog.Background(), tolerations, &taint, false):
			case taint.Effect == corev1.TaintEffectNoExecute:
				return Evicting
			case taint.Effect == corev1.TaintEffectNoSchedule:
				fit = Tainted
			}
		}
		return fit
	}
}

// tolerations adds those that keep a daemon on a node that is cordoned or in trouble.
func tolerations(spec *corev1.PodSpec) []corev1.Toleration {
	all := slices.Clone(spec.Tolerations)
	add := func(effect corev1.TaintEffect, keys ...string) {
		for _, key := range keys {
			toleration := corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: effect}
			if i := slices.IndexFunc(all, func(t corev1.Toleration) bool { return t.MatchToleration(&toleration) }); i >= 0 {
				all[i] = toleration
			} else {
				all = append(all, toleration)
			}
		}
	}
	add(corev1.TaintEffectNoExecute, corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable)
	add(corev1.TaintEffectNoSchedule, corev1.TaintNodeDiskPressure, corev1.TaintNodeMemoryPressure, corev1.TaintNodePIDPressure, corev1.TaintNodeUnschedulable)
	if spec.HostNetwork {
		add(corev1.TaintEffectNoSchedule, corev1.TaintNodeNetworkUnavailable)
	}
	return all
}

// NewPod returns a set's pod for a node. The scheduler binds it, so that it may preempt.
func NewPod(set *appsv1.DaemonSet, hash, node string) *corev1.Pod {
	pod := owned.NewPod(set, &set.Spec.Template)
	metav1.SetMetaDataLabel(&pod.ObjectMeta, appsv1.DefaultDaemonSetUniqueLabelKey, hash)
	if generation, found := set.Annotations[appsv1.DeprecatedTemplateGeneration]; found {
		pod.Labels[templateGenerationLabel] = generation
	}
	pod.Spec.Tolerations = tolerations(&pod.Spec)
	if pod.Spec.Affinity == nil {
		pod.Spec.Affinity = &corev1.Affinity{}
	}
	if pod.Spec.Affinity.NodeAffinity == nil {
		pod.Spec.Affinity.NodeAffinity = &corev1.NodeAffinity{}
	}
	pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution = &corev1.NodeSelector{
		NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{
			{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{node}},
		}}},
	}
	return pod
}

// nodeOf returns the node that a daemon pod is on, or is meant for.
func nodeOf(pod *corev1.Pod) string {
	affinity := pod.Spec.Affinity
	if pod.Spec.NodeName != "" || affinity == nil || affinity.NodeAffinity == nil || affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return pod.Spec.NodeName
	}
	for _, term := range affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		for _, field := range term.MatchFields {
			if field.Key == metav1.ObjectNameField && field.Operator == corev1.NodeSelectorOpIn && len(field.Values) == 1 {
				return field.Values[0]
			}
		}
	}
	return ""
}
