package integration

import (
	"fmt"
	"math/rand/v2"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// releaseGate keeps a pod from being Ready until the test has looked at the cluster without it.
const releaseGate = "example.com/released"

// drainScenario is random workloads on a cluster's workers, in one namespace.
type drainScenario struct {
	*drainLab
	*rand.Rand
	// served are the apps that have a Service.
	served []string
}

func (s *drainScenario) oneIn(n int) bool { return s.IntN(n) == 0 }

func (s *drainScenario) template(app string) corev1.PodTemplateSpec {
	share := []int64{0, 5, 10, 20, 30, 45}[s.IntN(6)]
	selector := &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}
	spec := corev1.PodSpec{
		TerminationGracePeriodSeconds: new(int64(1)),
		ReadinessGates:                []corev1.PodReadinessGate{{ConditionType: releaseGate}},
		Containers: []corev1.Container{{Name: "c", Image: *rehearsalImage, ImagePullPolicy: corev1.PullIfNotPresent, Resources: corev1.ResourceRequirements{
			Requests: corev1.ResourceList{corev1.ResourceCPU: *resource.NewMilliQuantity(s.workers[0].Status.Allocatable.Cpu().MilliValue()*share/100, resource.DecimalSI)},
		}}},
	}
	switch s.IntN(14) {
	case 0, 1:
		spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{LabelSelector: selector, TopologyKey: corev1.LabelHostname}},
		}}
	case 2:
		spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{LabelSelector: selector, TopologyKey: corev1.LabelHostname}},
		}}
	case 3, 4:
		spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
			MaxSkew: 1, TopologyKey: corev1.LabelHostname, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: selector,
			NodeTaintsPolicy: &[]corev1.NodeInclusionPolicy{corev1.NodeInclusionPolicyHonor, corev1.NodeInclusionPolicyIgnore}[s.IntN(2)],
		}}
	case 5:
		spec.NodeSelector = map[string]string{corev1.LabelHostname: s.workers[s.IntN(len(s.workers))].Labels[corev1.LabelHostname]}
	case 6:
		spec.Volumes = []corev1.Volume{{Name: "scratch", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
	case 7, 8:
		spec.PriorityClassName = s.namespace
	}
	return corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: selector.MatchLabels}, Spec: spec}
}

func (s *drainScenario) addWorkload(app string) {
	t, ctx, create := s.t, s.t.Context(), metav1.CreateOptions{}
	meta, template, replicas := metav1.ObjectMeta{Name: app}, s.template(app), new(int32(1+s.IntN(4)))
	selector := &metav1.LabelSelector{MatchLabels: template.Labels}
	switch s.IntN(12) {
	case 0:
		meta.Labels = template.Labels
		must(s.client.CoreV1().Pods(s.namespace).Create(ctx, &corev1.Pod{ObjectMeta: meta, Spec: template.Spec}, create))(t)
	case 1:
		template.Spec.Affinity, template.Spec.TopologySpreadConstraints, template.Spec.Containers[0].Resources = nil, nil, corev1.ResourceRequirements{}
		template.Spec.NodeSelector = nil
		must(s.client.AppsV1().DaemonSets(s.namespace).Create(ctx, &appsv1.DaemonSet{ObjectMeta: meta, Spec: appsv1.DaemonSetSpec{Selector: selector, Template: template}}, create))(t)
	case 2, 3, 4:
		must(s.client.AppsV1().StatefulSets(s.namespace).Create(ctx, &appsv1.StatefulSet{ObjectMeta: meta, Spec: appsv1.StatefulSetSpec{Replicas: replicas, Selector: selector, Template: template}}, create))(t)
	default:
		must(s.client.AppsV1().Deployments(s.namespace).Create(ctx, &appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{Replicas: replicas, Selector: selector, Template: template}}, create))(t)
	}
	if s.oneIn(3) {
		s.served = append(s.served, app)
		must(s.client.CoreV1().Services(s.namespace).Create(ctx, &corev1.Service{ObjectMeta: meta, Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone, Selector: template.Labels}}, create))(t)
	}
	for i := 0; s.oneIn(2 + 10*i); i++ {
		limit := []intstr.IntOrString{intstr.FromInt32(1), intstr.FromInt32(1), intstr.FromInt32(2), intstr.FromString("50%")}[s.IntN(4)]
		spec := policyv1.PodDisruptionBudgetSpec{Selector: selector, MinAvailable: &limit}
		if s.oneIn(2) {
			spec.MinAvailable, spec.MaxUnavailable = nil, &limit
		}
		must(s.client.PolicyV1().PodDisruptionBudgets(s.namespace).Create(ctx, &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(app, "-", i)}, Spec: spec}, create))(t)
	}
}
