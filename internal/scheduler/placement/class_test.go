package placement

import (
	"fmt"
	"math/rand/v2"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

func TestChooseAgreesWithDecide(t *testing.T) {
	var nodes []*corev1.Node
	for _, name := range []string{"a1", "a2", "a3", "b1", "b2", "c1", "7", "8"} {
		for _, variant := range []string{
			"", "", "", "metadata: {labels: {disk: ssd}}", "spec: {unschedulable: true}", "status: {allocatable: {cpu: 16, pods: 6}}",
			"spec: {taints: [{key: t, effect: NoSchedule}]}", "status: {allocatable: {memory: 2Gi, example.com/gpu: 2}}",
			"status: {images: [{names: ['big:latest'], sizeBytes: 3000000000}]}",
		} {
			nodes = append(nodes, newNode(name, variant))
		}
	}
	nodes = append(nodes, newNode("a1", "spec: {taints: [{key: t, effect: PreferNoSchedule}]}"))
	var pods []*corev1.Pod
	for _, app := range []string{"web", "db"} {
		for _, spec := range []string{
			"", needs("cpu: 100m"), needs("cpu: 300m, memory: 1Gi"), needs("cpu: 100m, memory: 200Mi"), needs("example.com/gpu: 1"),
			"containers: [{name: c, image: big}]", "initContainers: [{name: c, image: big}]", "containers: [{name: c, ports: [{hostPort: 80}]}]",
			"nodeSelector: {disk: ssd}", "tolerations: [{key: t, operator: Exists}]", required("podAntiAffinity", "[{"+matching("db", host)+"}]"),
			required("nodeAffinity", "{nodeSelectorTerms: [{matchExpressions: [{key: disk, operator: DoesNotExist}]}]}"),
			"affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: {matchExpressions: [{key: disk, operator: Exists}]}}]}}",
			"affinity: {podAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, podAffinityTerm: {" + matching("db", zone) + "}}]}}",
			"topologySpreadConstraints: [{maxSkew: 1, whenUnsatisfiable: DoNotSchedule, " + matching(app, zone) + "}]",
			"topologySpreadConstraints: [{maxSkew: 1, whenUnsatisfiable: ScheduleAnyway, " + matching(app, zone) + "}]",
		} {
			pods = append(pods, newPod(app, spec, "metadata: {ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, uid: u, controller: true, name: "+app+"}]}"))
		}
	}
	set := parse[appsv1.ReplicaSet]("metadata: {name: web, namespace: ns}, spec: {selector: {matchLabels: {app: web}}}")

	var short, whole int
	for seed := range uint64(200) {
		random, s := rand.New(rand.NewPCG(seed, 0)), NewSnapshot(set)
		for range 12 {
			s.Set(nodes[random.IntN(len(nodes))])
		}
		// With few kinds of pod, each class is asked again before it is dropped.
		kinds := random.Perm(len(pods))[:4]
		var placed []*corev1.Pod
		var want, got Decision
		for step := range 100 {
			switch roll := random.IntN(20); {
			case roll < 2:
				s.Set(nodes[random.IntN(len(nodes))])
			case roll < 3:
				s.Remove(nodes[random.IntN(len(nodes))])
			case roll < 7 && len(placed) > 0:
				s.Remove(placed[random.IntN(len(placed))])
			default:
				object := *pods[kinds[random.IntN(len(kinds))]]
				object.Name = fmt.Sprint(object.Name, step)
				pod := NewPod(&object)
				s.Decide(pod, &want)
				if s.Choose(pod, &got); got.Node != want.Node || got.Node == "" && got.Message() != want.Message() {
					t.Fatalf("seed %d, step %d: Choose gives %q and Decide %q", seed, step, got.Node, want.Node)
				}
				if got.Node == "" {
					continue
				}
				if len(got.Verdicts) == 0 {
					short++
				} else {
					whole++
				}
				s.Assign(pod, &got)
				placed = append(placed, &object)
			}
		}
	}
	if short < whole || whole == 0 {
		t.Errorf("%d pods took the shortcut and %d did not", short, whole)
	}
}
