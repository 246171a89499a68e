package placement

import (
	"fmt"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

func TestScores(t *testing.T) {
	owned := "metadata: {ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: web, controller: true}]}"
	webs := objects{newNode("a"), newNode("b"), newNode("c"), newPod("web-1", "nodeName: a"), newPod("web-2", "nodeName: a"), newPod("web-3", "nodeName: b")}
	for name, test := range map[string]struct {
		cluster objects
		pod     *corev1.Pod
		plugin  Plugin
		want    []int64
	}{
		"free resources, with nominal requests for pods that have none": {
			webs, newPod("new", needs("cpu: 1, memory: 1Gi")), NodeResourcesFit, []int64{76, 78, 81},
		},
		"balance": {
			objects{newNode("a"), newNode("b"), newPod("db", "nodeName: b, "+needs("memory: 4Gi"))},
			newPod("new", needs("cpu: 2")), NodeResourcesBalancedAllocation, []int64{75, 100},
		},
		"PreferNoSchedule": {
			objects{newNode("a"), newNode("b", "spec: {taints: [{key: p, effect: PreferNoSchedule}, {key: ok, effect: PreferNoSchedule}]}"),
				newNode("c", "spec: {taints: [{key: p, effect: PreferNoSchedule}, {key: q, effect: PreferNoSchedule}]}")},
			newPod("new", "tolerations: [{key: ok, operator: Exists}]"), TaintToleration, []int64{100, 50, 0},
		},
		"preferred nodes": {
			objects{newNode("a1"), newNode("a2"), newNode("b1")},
			newPod("new", preferred("nodeAffinity", `[{weight: 10, preference: {matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [a]}]}},
				{weight: 30, preference: {matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [a2]}]}}]`)),
			NodeAffinity, []int64{25, 100, 0},
		},
		"no default spreading for a pod on its own": {webs, newPod("web-0", ""), PodTopologySpread, []int64{0, 0, 0}},
		"default spreading within a ReplicaSet": {
			append(slices.Clone(webs), parse[appsv1.ReplicaSet]("metadata: {name: web, namespace: ns}, spec: {selector: {matchLabels: {app: web}}}")),
			newPod("web-0", "", owned), PodTopologySpread, []int64{40, 60, 100},
		},
		"default spreading behind a Service": {
			append(slices.Clone(webs), parse[corev1.Service]("metadata: {name: web, namespace: ns}, spec: {selector: {app: web}}")),
			newPod("web-0", ""), PodTopologySpread, []int64{40, 60, 100},
		},
		"ScheduleAnyway, where one node lacks the key": {
			objects{newNode("a1"), newNode("b1"), newNode("c"), newPod("web-1", "nodeName: a1")},
			newPod("web-0", "topologySpreadConstraints: [{maxSkew: 2, whenUnsatisfiable: ScheduleAnyway, "+matching("web", zone)+"}]"),
			PodTopologySpread, []int64{50, 100, 0},
		},
		"preferred anti-affinity": {
			webs, newPod("new", preferred("podAntiAffinity", "[{weight: 5, podAffinityTerm: {"+matching("web", host)+"}}]")), InterPodAffinity, []int64{0, 50, 100},
		},
		"being wanted by a placed pod": {
			objects{newNode("a"), newNode("b"), newPod("fan", "nodeName: b, "+required("podAffinity", "[{"+matching("new", host)+"}]"))},
			newPod("new", ""), InterPodAffinity, []int64{0, 100},
		},
		"an image at hand": {
			objects{newNode("a"), newNode("b", "status: {images: [{names: ['big:latest'], sizeBytes: 1048576000}]}")},
			newPod("new", "containers: [{name: c, image: big}]"), ImageLocality, []int64{0, 48},
		},
	} {
		t.Run(name, func(t *testing.T) {
			var got []int64
			for _, v := range NewSnapshot(test.cluster...).Explain(NewPod(test.pod)).Verdicts {
				got = append(got, v.Scores[test.plugin])
			}
			if !slices.Equal(got, test.want) {
				t.Errorf("%s scores are %v, want %v", test.plugin, got, test.want)
			}
		})
	}
}

func TestTiesGoToTheFewestPodsAndThenTheFirstName(t *testing.T) {
	huge := "status: {allocatable: {cpu: 1000, memory: 10Ti}}"
	s := NewSnapshot(newNode("c", huge), newNode("a", huge), newNode("b", huge))
	got := ""
	for i := range 6 {
		pod := NewPod(newPod(fmt.Sprint("web-", i), ""))
		d := s.Explain(pod)
		s.Assign(pod, d)
		got += d.Node
	}
	if got != "abcabc" {
		t.Errorf("pods went to %s", got)
	}
}

func TestUnusedTalliesAreDropped(t *testing.T) {
	s := NewSnapshot(newNode("a"))
	for i := range 10 * minSweep {
		s.Explain(NewPod(newPod("web", required("podAntiAffinity", "[{"+matching(fmt.Sprint("app", i), host)+"}]"))))
	}
	if tallies, filed := len(s.census.tallies), len(s.census.index.places); tallies > 2*minSweep || filed != tallies {
		t.Errorf("%d tallies are kept, and %d filed", tallies, filed)
	}
}
