package placement

import (
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

// BenchmarkPlace reads, decides and assigns one pod, in a cluster that has few
// pods and in one that has many. Compare the two: the cost should be about the same.
func BenchmarkPlace(b *testing.B) {
	rules := []struct {
		name string
		spec func(app string) string
	}{
		{"plain", func(string) string { return "" }},
		{"affinity", func(app string) string {
			return fmt.Sprintf(`affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{%s}]},
				podAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, podAffinityTerm: {%s}}]}}`, matching(app, host), matching(app, zone))
		}},
		{"spreading", func(app string) string {
			return fmt.Sprintf("topologySpreadConstraints: [{maxSkew: 1, whenUnsatisfiable: DoNotSchedule, %s}, {maxSkew: 1, whenUnsatisfiable: ScheduleAnyway, %s}]",
				matching(app, zone), matching(app, host))
		}},
	}
	for _, nodes := range []int{500, 5000} {
		for _, rule := range rules {
			for _, each := range []int{1, 30} {
				b.Run(fmt.Sprintf("nodes=%d/%s/placed=%d", nodes, rule.name, nodes*each), func(b *testing.B) {
					benchmarkPlace(b, nodes, nodes*each, rule.spec)
				})
			}
		}
	}
}

// benchmarkPlace fills a cluster with ReplicaSets of 50 pods, and then adds a pod to each in turn.
func benchmarkPlace(b *testing.B, nodes, placed int, rules func(app string) string) {
	const replicas = 50
	s := NewSnapshot()
	nodeName := func(i int) string { return fmt.Sprintf("%c%d", 'a'+i%5, i) }
	for i := range nodes {
		s.Set(newNode(nodeName(i), "status: {allocatable: {cpu: 32, memory: 64Gi}}"))
	}
	var templates []*corev1.Pod
	for set := range placed / replicas {
		app := fmt.Sprint("app", set)
		s.Set(parse[appsv1.ReplicaSet](fmt.Sprintf("metadata: {name: %s, namespace: ns}, spec: {selector: {matchLabels: {app: %[1]s}}}", app)))
		template := newPod(app, needs("cpu: 100m, memory: 64Mi")+", "+rules(app),
			"metadata: {ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, uid: set, controller: true, name: "+app+"}]}")
		templates = append(templates, template)
		for i := range replicas {
			pod := *template
			pod.Name, pod.Spec.NodeName = fmt.Sprint(app, "-", i), nodeName((set*replicas+i)%nodes)
			s.Set(&pod)
		}
	}
	var d Decision
	for i := 0; b.Loop(); i++ {
		pod := NewPod(templates[i%len(templates)])
		if s.Choose(pod, &d); d.Node == "" {
			b.Fatal(d.Message())
		}
		s.Assign(pod, &d)
		s.Remove(pod.Object)
	}
}
