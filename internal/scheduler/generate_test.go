package scheduler

import (
	"fmt"
	"math/rand/v2"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// generator draws from few names and small sizes, so that rules often collide.
type generator struct {
	*rand.Rand
	made int
}

func oneOf[T any](g *generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g *generator) sometimes() bool { return g.IntN(4) == 0 }

func (g *generator) namespace(name string) *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"team": oneOf(g, "red", "blue")}}}
}

func (g *generator) node() *corev1.Node {
	name := fmt.Sprint("node-", g.IntN(6))
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name, "disk": oneOf(g, "ssd", "hdd")}}}
	if g.IntN(6) > 0 {
		node.Labels[corev1.LabelTopologyZone] = oneOf(g, "a", "b", "c")
	}
	if g.sometimes() {
		node.Spec.Taints = []corev1.Taint{{Key: "special", Effect: oneOf(g, corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute, corev1.TaintEffectPreferNoSchedule)}}
	}
	node.Spec.Unschedulable = g.IntN(8) == 0
	node.Status.Allocatable = corev1.ResourceList{
		corev1.ResourceCPU:  resource.MustParse(oneOf(g, "1", "2", "4")),
		corev1.ResourcePods: resource.MustParse(oneOf(g, "3", "10")),
	}
	return node
}

func (g *generator) labels() map[string]string {
	return map[string]string{"app": oneOf(g, "web", "db", "cache"), oneOf(g, "tier", "track"): "1"}
}

func (g *generator) selector() *metav1.LabelSelector {
	type requirements = []metav1.LabelSelectorRequirement
	return oneOf(g,
		&metav1.LabelSelector{MatchLabels: map[string]string{"app": oneOf(g, "web", "db", "cache")}},
		&metav1.LabelSelector{MatchLabels: g.labels()},
		&metav1.LabelSelector{MatchExpressions: requirements{{Key: "app", Operator: metav1.LabelSelectorOpIn, Values: []string{"web", "db", "web"}}}},
		&metav1.LabelSelector{MatchExpressions: requirements{{Key: "app", Operator: metav1.LabelSelectorOpNotIn, Values: []string{"web"}}}},
		&metav1.LabelSelector{MatchExpressions: requirements{{Key: "tier", Operator: metav1.LabelSelectorOpExists}}},
	)
}

func (g *generator) topologyKey() string {
	return oneOf(g, corev1.LabelHostname, corev1.LabelTopologyZone)
}

func (g *generator) terms() (required []corev1.PodAffinityTerm, preferred []corev1.WeightedPodAffinityTerm) {
	for g.IntN(3) == 0 {
		term := corev1.PodAffinityTerm{LabelSelector: g.selector(), TopologyKey: g.topologyKey()}
		if g.sometimes() {
			term.Namespaces = oneOf(g, []string{"one"}, []string{"two", "one", "two"})
		}
		if g.sometimes() {
			term.NamespaceSelector = oneOf(g, &metav1.LabelSelector{}, &metav1.LabelSelector{MatchLabels: map[string]string{"team": "red"}})
		}
		if g.IntN(3) == 0 {
			preferred = append(preferred, corev1.WeightedPodAffinityTerm{Weight: oneOf[int32](g, 1, 50), PodAffinityTerm: term})
		} else {
			required = append(required, term)
		}
	}
	return required, preferred
}

func (g *generator) constraint() corev1.TopologySpreadConstraint {
	c := corev1.TopologySpreadConstraint{
		MaxSkew: oneOf[int32](g, 1, 1, 2), TopologyKey: g.topologyKey(), LabelSelector: g.selector(),
		WhenUnsatisfiable: oneOf(g, corev1.DoNotSchedule, corev1.DoNotSchedule, corev1.ScheduleAnyway),
	}
	if g.sometimes() && c.WhenUnsatisfiable == corev1.DoNotSchedule {
		c.MinDomains = new(int32(3))
	}
	if g.sometimes() {
		c.NodeAffinityPolicy = new(corev1.NodeInclusionPolicyIgnore)
	}
	if g.sometimes() {
		c.NodeTaintsPolicy = new(corev1.NodeInclusionPolicyHonor)
	}
	return c
}

func (g *generator) pod() *corev1.Pod {
	g.made++
	name := fmt.Sprint("pod-", g.made)
	main := corev1.Container{Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(oneOf(g, "0", "300m", "1", "1500m"))}}}
	if g.IntN(6) == 0 {
		main.Ports = []corev1.ContainerPort{{HostPort: oneOf[int32](g, 80, 443)}}
	}
	with, apart := &corev1.PodAffinity{}, &corev1.PodAntiAffinity{}
	with.RequiredDuringSchedulingIgnoredDuringExecution, with.PreferredDuringSchedulingIgnoredDuringExecution = g.terms()
	apart.RequiredDuringSchedulingIgnoredDuringExecution, apart.PreferredDuringSchedulingIgnoredDuringExecution = g.terms()
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), Namespace: oneOf(g, "one", "one", "two"), Labels: g.labels()},
		Spec: corev1.PodSpec{
			Containers: []corev1.Container{main},
			Affinity:   &corev1.Affinity{PodAffinity: with, PodAntiAffinity: apart},
			Priority:   new(oneOf[int32](g, 0, 0, 0, 10, 100)),
		},
	}
	if g.sometimes() {
		pod.Spec.NodeSelector = map[string]string{"disk": "ssd"}
	}
	if g.sometimes() {
		pod.Spec.Tolerations = []corev1.Toleration{{Key: "special", Operator: corev1.TolerationOpExists}}
	}
	for len(pod.Spec.TopologySpreadConstraints) < 2 && g.IntN(3) == 0 {
		pod.Spec.TopologySpreadConstraints = append(pod.Spec.TopologySpreadConstraints, g.constraint())
	}
	return pod
}
