package placement

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestEachNodeGivesItsReasonsWithTheirNumbers(t *testing.T) {
	for name, test := range map[string]struct {
		cluster objects
		spec    string
		// want has a line for each node that the pod does not fit.
		want string
	}{
		"every failing filter": {
			objects{newNode("a", "spec: {unschedulable: true, taints: [{key: node.kubernetes.io/unschedulable, effect: NoSchedule}, {key: gpu, value: big, effect: NoExecute}]}")},
			"nodeSelector: {disk: ssd}, " + needs("cpu: 5"),
			"a: [is cordoned has the taint gpu=big:NoExecute, which the pod does not tolerate does not match the pod's node selector or affinity needs 5 of cpu, has 4 free of 4]",
		},
		"a tolerated cordon": {
			objects{newNode("a", "spec: {unschedulable: true}")}, "tolerations: [{key: node.kubernetes.io/unschedulable, operator: Exists}]", "",
		},
		"memory in use, but not by a finished pod": {
			objects{newNode("a"), newPod("db", "nodeName: a, "+needs("memory: 7680Mi")), newPod("job", "nodeName: a, "+needs("memory: 1Gi"), "status: {phase: Failed}")},
			needs("memory: 2Gi"), "a: [needs 2Gi of memory, has 512Mi free of 8Gi]",
		},
		"sidecars, the largest init container and overhead": {
			objects{newNode("a")},
			needs("cpu: 1") + `, overhead: {cpu: 100m}, initContainers: [{name: s, restartPolicy: Always, resources: {requests: {cpu: 1}}},
				{name: i, resources: {requests: {cpu: 3}}}, {name: j, resources: {requests: {cpu: 2}}}]`,
			"a: [needs 4100m of cpu, has 4 free of 4]",
		},
		"a request too large for 64 bits": {
			objects{newNode("a")}, needs("cpu: 9e18"), "a: [needs 9007199254740992m of cpu, has 4 free of 4]",
		},
		"an extended resource, and the pod count": {
			objects{newNode("a", "status: {allocatable: {example.com/seat: 1, pods: 1}}"), newPod("db", "nodeName: a, "+needs("example.com/seat: 1"))},
			needs("example.com/seat: 1"), "a: [has 1 pods, and allows 1 needs 1 of example.com/seat, has 0 free of 1]",
		},
		"host ports clash by protocol and address": {
			objects{
				newNode("a"), newPod("any", "nodeName: a, containers: [{name: c, ports: [{containerPort: 1, hostPort: 80}]}]"),
				newNode("b"), newPod("udp", "nodeName: b, containers: [{name: c, ports: [{containerPort: 1, hostPort: 80, protocol: UDP}]}]"),
				newNode("c"), newPod("other", "nodeName: c, containers: [{name: c, ports: [{containerPort: 1, hostPort: 80, hostIP: 127.0.0.2}]}]"),
			},
			"containers: [{name: c, ports: [{containerPort: 1, hostPort: 80, hostIP: 127.0.0.1}]}]", "a: [has host port 127.0.0.1:80/TCP in use]",
		},
		"spreading": {
			objects{newNode("a1"), newNode("b1"), newNode("c"), newPod("web-1", "nodeName: a1")},
			"topologySpreadConstraints: [{maxSkew: 1, whenUnsatisfiable: DoNotSchedule, " + matching("web", zone) + "}]",
			`a1: [would make 2 pods matching "app=web" in topology.kubernetes.io/zone=a, where maxSkew allows 1]
			 c: [has no label topology.kubernetes.io/zone to spread over]`,
		},
		"spreading by matchLabelKeys": {
			objects{newNode("a"), newNode("b"), newPod("db-1", "nodeName: a"), newPod("web-1", "nodeName: b")},
			"topologySpreadConstraints: [{maxSkew: 1, whenUnsatisfiable: DoNotSchedule, topologyKey: kubernetes.io/hostname, labelSelector: {}, matchLabelKeys: [app]}]",
			`b: [would make 2 pods matching "app=web" in kubernetes.io/hostname=b, where maxSkew allows 1]`,
		},
		"affinity reaches across a zone": {
			objects{newNode("a1"), newNode("a2"), newNode("b1"), newPod("db", "nodeName: a1")},
			required("podAffinity", "[{"+matching("db", zone)+"}]"), `b1: [has no pod matching "app=db" with the same topology.kubernetes.io/zone]`,
		},
		"anti-affinity works both ways": {
			objects{newNode("a"), newNode("b"), newPod("db", "nodeName: a"), newPod("shy", "nodeName: b, "+required("podAntiAffinity", "[{"+matching("web", host)+"}]"))},
			required("podAntiAffinity", "[{"+matching("db", host)+"}]"),
			`a: [is in kubernetes.io/hostname=a with 1 pod(s) matching "app=db", which the pod must avoid]
			 b: [is in kubernetes.io/hostname=b with 1 pod(s) whose anti-affinity keeps the pod away]`,
		},
		"room is held for a nominated pod of no lower priority": {
			objects{
				newNode("a"), newPod("equal", needs("cpu: 3"), "status: {nominatedNodeName: a}"),
				newNode("b"), newPod("lower", "priority: -1, "+needs("cpu: 3"), "status: {nominatedNodeName: b}"),
			},
			needs("cpu: 2"), "a: [needs 2 of cpu, has 1 free of 4]",
		},
		"a bound volume": {
			objects{newNode("a"), newNode("b"), newVolume("disk", "1Gi", "b"), newClaim("data", boundTo("disk"))},
			mounts("data"), "a: [cannot reach volume disk of claim data]",
		},
		"a volume's zone label": {
			objects{newNode("a1"), newNode("b1"), newNode("c"), newClaim("data", boundTo("disk")),
				parse[corev1.PersistentVolume]("metadata: {name: disk, labels: {topology.kubernetes.io/zone: b__d}}")},
			mounts("data"), "a1: [cannot reach volume disk of claim data]",
		},
		"two claims need two volumes": {
			objects{newNode("a"), newNode("b"), lateClass("kubernetes.io/no-provisioner"), newClaim("one"), newClaim("two"),
				newVolume("a-1", "1Gi", "a"), newVolume("a-small", "1Mi", "a"), newVolume("b-1", "1Gi", "b"), newVolume("b-2", "2Gi", "b")},
			mounts("one", "two"), "a: [has no volume for claim two, and none can be provisioned there]",
		},
		"a class's topologies": {
			objects{newNode("a1"), newNode("b1"), newClaim("data"),
				lateClass("example.com/disks", "allowedTopologies: [{matchLabelExpressions: [{key: topology.kubernetes.io/zone, values: [b]}]}]")},
			mounts("data"), "a1: [has no volume for claim data, and none can be provisioned there]",
		},
		"a claim for one pod": {
			objects{newNode("a"), lateClass("example.com/disks"), newClaim("data", "spec: {accessModes: [ReadWriteOncePod]}"), newPod("db", "nodeName: a, "+mounts("data"))},
			mounts("data"), "a: [cannot use claim data, which is ReadWriteOncePod and has a pod]",
		},
	} {
		t.Run(name, func(t *testing.T) {
			var got []string
			for _, v := range NewSnapshot(test.cluster...).Explain(NewPod(newPod("web-0", test.spec))).Verdicts {
				if len(v.Rejections) > 0 {
					got = append(got, fmt.Sprintf("%s: %v", v.Node.Name, v.Rejections))
				}
			}
			if got, want := strings.Join(got, " "), strings.Join(strings.Fields(test.want), " "); got != want {
				t.Errorf("got  %s\nwant %s", got, want)
			}
		})
	}
}

func TestMessageIsUpstreams(t *testing.T) {
	const unhelpful = " preemption: 0/3 nodes are available: 3 Preemption is not helpful for scheduling."
	const noVictims = " preemption: 0/3 nodes are available: 1 Preemption is not helpful for scheduling, 2 No preemption victims found for incoming pod."
	s := NewSnapshot(newNode("control", "spec: {taints: [{key: role, effect: NoSchedule}]}"), newNode("a"), newNode("b"),
		newPod("db-1", "nodeName: a, "+needs("cpu: 3")), newPod("db-2", "nodeName: b, "+needs("cpu: 3")),
		newClaim("now", "spec: {storageClassName: ''}"), newClaim("lost", boundTo("gone"), "status: {phase: Lost}"))
	named := required("nodeAffinity", "{nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [a]}]}]}")
	for spec, want := range map[string]string{
		needs("cpu: 4000, memory: 1Pi"):                             "1 node(s) had untolerated taint(s), 2 Insufficient cpu, 2 Insufficient memory." + unhelpful,
		needs("cpu: 2"):                                             "1 node(s) had untolerated taint(s), 2 Insufficient cpu." + noVictims,
		"nodeSelector: {a: b}, " + needs("cpu: 2"):                  "1 node(s) had untolerated taint(s), 2 node(s) didn't match Pod's node affinity/selector." + unhelpful,
		named + ", " + needs("cpu: 4000"):                           "1 Insufficient cpu, 2 node(s) didn't satisfy plugin(s) [NodeAffinity]." + unhelpful,
		"priority: 1, preemptionPolicy: Never, " + needs("cpu: 2"):  "1 node(s) had untolerated taint(s), 2 Insufficient cpu. preemption: not eligible due to preemptionPolicy=Never.",
		required("podAntiAffinity", "[{"+matching("db", host)+"}]"): "1 node(s) had untolerated taint(s), 2 node(s) didn't match pod anti-affinity rules." + noVictims,
		mounts("now"):                           "pod has unbound immediate PersistentVolumeClaims." + unhelpful,
		mounts("now", "nope"):                   `persistentvolumeclaim "nope" not found.` + unhelpful,
		mounts("lost"):                          `persistentvolumeclaim "lost" bound to non-existent persistentvolume "gone".` + unhelpful,
		"volumes: [{name: tmp, ephemeral: {}}]": `waiting for ephemeral volume controller to create the persistentvolumeclaim "web-tmp".` + unhelpful,
	} {
		pod, quick := NewPod(newPod("web", spec)), &Decision{}
		s.Decide(pod, quick)
		for _, d := range []*Decision{quick, s.Explain(pod)} {
			if got := d.Message(); got != "0/3 nodes are available: "+want {
				t.Errorf("%s:\ngot  %s\nwant %s", spec, got, want)
			}
		}
	}
	if got := NewSnapshot().Explain(NewPod(newPod("web", ""))).Message(); got != "no nodes available to schedule pods" {
		t.Errorf("with no nodes: %s", got)
	}
}

func TestAssignedPodHoldsItsVolumeChoice(t *testing.T) {
	s := NewSnapshot(newNode("a"), newNode("b"), lateClass("kubernetes.io/no-provisioner"), newClaim("one"), newClaim("two"),
		newVolume("large", "5Gi", "a"), newVolume("small", "1Gi", "a"), newVolume("far", "1Gi", "b"))
	place := func(name, spec string) string {
		pod := NewPod(newPod(name, spec))
		d := s.Explain(pod)
		s.Assign(pod, d)
		return d.Node + "/" + d.Volumes[0].Volume.Name
	}
	got := []string{place("first", mounts("one")), place("sharer", mounts("one")), place("other", "nodeSelector: {kubernetes.io/hostname: a}, "+mounts("two"))}
	if want := "[a/small a/small a/large]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

func TestNodeAdmitsPastCordonsButNotPastItsLimits(t *testing.T) {
	node := newNode("a", "spec: {unschedulable: true, taints: [{key: soft, effect: NoSchedule}, {key: hard, effect: NoExecute}]}")
	others := []Footprint{FootprintOf(newPod("db", needs("cpu: 3")))}
	const tolerant = "tolerations: [{key: hard, operator: Exists}], "
	for spec, want := range map[string]string{
		tolerant + needs("cpu: 1, example.com/licence: 1"): "",
		tolerant + needs("cpu: 2"):                         "Insufficient",
		tolerant + "nodeSelector: {a: b}":                  "NodeSelector",
		needs("cpu: 1"):                                    "Tainted",
	} {
		got := ""
		for _, r := range Admit(node, others, newPod("web", spec)) {
			got += r.Code.String()
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", spec, got, want)
		}
	}
}
