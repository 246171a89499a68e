package rehearse

import (
	"strings"
	"testing"

	"github.com/coracle/coracle/internal/manifest"
	"github.com/coracle/coracle/internal/view"
)

const scratch = "volumes: [{name: tmp, emptyDir: {}}]"

type story struct {
	cluster []objects
	verdict Verdict
	want    []string
}

func tell(t *testing.T, stories map[string]story, play func(*view.View) (*Result, error)) {
	for name, s := range stories {
		t.Run(name, func(t *testing.T) {
			result, err := play(serve(t, append(s.cluster, nodes("a", "b", "c"))...))
			if err != nil {
				t.Fatal(err)
			}
			if wantText(t, result.Print, s.want...); result.Verdict != s.verdict {
				t.Errorf("the verdict is %s: %s", result.Verdict, result.Summary)
			}
		})
	}
}

func TestDrain(t *testing.T) {
	full := app("ReplicaSet", "full", "b c", "3", "")
	tell(t, map[string]story{
		"a budget paces it": {
			[]objects{app("ReplicaSet", "web", "a a", "1", ""), service("web"), budget("web", "maxUnavailable: 1"), app("DaemonSet", "log", "a", "0", "")}, Safe,
			[]string{"is safe: 2 pods move", "log-0 a stays", "web-0 a moves to b", "web-1 a moves to c", "round 1: evicts web-0; budgets hold back web-1", "round 2: evicts web-1", "a is drained"},
		},
		"without one, both go at once": {
			[]objects{app("ReplicaSet", "web", "a a", "1", ""), service("web")}, Harm, []string{"Service ns/web has no ready endpoint when a goes, until"},
		},
		"a replacement with no room spends the budget for good": {
			[]objects{app("ReplicaSet", "web", "a a", "2", ""), budget("web", "minAvailable: 1"), full}, Harm,
			[]string{"web-0 a has nowhere to go: 0/3 nodes are available: 1 node(s) were unschedulable, 2 Insufficient cpu", "web-1 a blocks the drain: budget web needs 1 healthy pod, and has 1", "never finishes"},
		},
		"a budget waits for a pod that is about to be placed": {
			[]objects{app("ReplicaSet", "web", "a", "1", ""), budget("web", "minAvailable: 1"),
				{{"pods", "metadata: {name: new, uid: new, namespace: ns, labels: {app: web}}, spec: {schedulerName: default-scheduler, containers: [{name: c}]}"}}}, Safe,
			[]string{"round 1: budgets hold back web-0", "round 2: evicts web-0"},
		},
		"a Job that another controller runs": {
			[]objects{app("Job", "once", "a", "0", "")[1:], named("jobs", "once", "spec: {managedBy: example.com/queue, parallelism: 1, backoffLimit: 0}")}, Unknown,
			[]string{"its Job is run by example.com/queue"},
		},
		"no controller, and local data": {
			[]objects{app("", "bare", "a", "0", ""), app("ReplicaSet", "web", "a", "0", scratch)}, Harm,
			[]string{"bare-0 a is lost for good: has no controller", "web-0 a loses local data in tmp, and moves to b"},
		},
		"a Job with no retries": {[]objects{app("Job", "once", "a", "0", "")}, Harm, []string{"is lost for good: counts as a failure, which ends Job once"}},
		"a StatefulSet's order": {
			[]objects{app("StatefulSet", "db", "a a", "2", ""), full}, Harm, []string{"db-1 a has nowhere to go: StatefulSet db starts its pods in order, and db-0 is not Ready"},
		},
		"preemption": {
			[]objects{app("ReplicaSet", "vip", "a", "2", "priority: 9"), full}, Harm, []string{"full-0 b is preempted by ns/vip-0, and has nowhere to go"},
		},
		"a pod that tolerates the cordon": {
			[]objects{app("ReplicaSet", "web", "a", "2", "tolerations: [{operator: Exists}]"), full}, Safe, []string{"web-0 a comes back"},
		},
		"a quota that was lowered": {
			[]objects{app("ReplicaSet", "web", "a", "0", ""), named("resourcequotas", "q", "status: {hard: {pods: 0}, used: {pods: 1}}")}, Harm, []string{"quota q is over its limit"},
		},
		"packing that depends on the order": {
			[]objects{app("ReplicaSet", "big", "a", "2", ""), app("ReplicaSet", "small", "a a", "1", ""), app("ReplicaSet", "half", "b c", "2", "")}, Unknown,
			[]string{"1 pod has nowhere to go", "It depends on the order"},
		},
		"another controller and another scheduler": {
			[]objects{app("Herd", "sheep", "a", "0", ""), app("ReplicaSet", "web", "a", "0", "schedulerName: other")}, Unknown,
			[]string{"Cannot tell", "Herd sheep, is not modelled", "its scheduler, other, is not modelled"},
		},
		"an eviction webhook": {
			[]objects{app("ReplicaSet", "web", "a", "0", ""), named("validatingwebhookconfigurations", "w", "webhooks: [{name: guard, rules: [{operations: ['*'], apiGroups: [''], resources: [pods/*]}]}]")},
			Unknown, []string{"Webhooks may refuse evictions: guard"},
		},
		"denied access": {[]objects{app("ReplicaSet", "web", "a", "0", ""), forbidden("poddisruptionbudgets")}, Unknown, []string{"Could not list poddisruptionbudgets"}},
	}, func(v *view.View) (*Result, error) {
		return Drain(v, []string{"a"}, DrainOptions{Force: true, IgnoreDaemonSets: true, DeleteEmptyDirData: true})
	})
}

func TestDrainRefusesAsKubectlDoes(t *testing.T) {
	cluster := []objects{app("", "bare", "a", "0", ""), app("DaemonSet", "log", "a", "0", ""), app("ReplicaSet", "tmp", "a", "0", scratch), app("ReplicaSet", "web", "a", "0", "")}
	tell(t, map[string]story{"no flags": {cluster, Harm, []string{"3 pods make kubectl refuse", "(use --force", "(use --ignore-daemonsets", "(use --delete-emptydir-data", "web-0 a stays"}}},
		func(v *view.View) (*Result, error) { return Drain(v, []string{"a"}, DrainOptions{}) })
	tell(t, map[string]story{"a selector, and no eviction": {append(cluster, budget("web", "minAvailable: 1")), Safe, []string{"is safe: 1 pod moves"}}},
		func(v *view.View) (*Result, error) {
			return Drain(v, []string{"a"}, DrainOptions{PodSelector: "app=web", DisableEviction: true})
		})
	if _, err := Drain(serve(t, nodes("worker")), []string{"wroker"}, DrainOptions{}); err == nil || !strings.Contains(err.Error(), `did you mean "worker"`) {
		t.Errorf("for a misspelt node: %v", err)
	}
}

func TestLose(t *testing.T) {
	tell(t, map[string]story{
		"replicas elsewhere": {
			[]objects{app("ReplicaSet", "web", "a b", "1", tolerant), service("web"), budget("web", "minAvailable: 2")}, Safe,
			[]string{"web-0 a moves to c", "0s a stops", "50s a is Unknown", "55s a is tainted", "5m55s Tolerations run out"},
		},
		"a StatefulSet waits": {
			[]objects{app("StatefulSet", "db", "a", "1", tolerant), service("db")}, Harm, []string{"is replaced only once it has stopped", "Service ns/db has no ready endpoint when a goes, and stays so"},
		},
		"a toleration with no limit": {[]objects{app("ReplicaSet", "web", "a", "1", "tolerations: [{operator: Exists}]")}, Harm, []string{"is never evicted"}},
	}, func(v *view.View) (*Result, error) { return Lose(v, []string{"a"}) })
	tell(t, map[string]story{"every node": {[]objects{app("ReplicaSet", "web", "a", "1", tolerant)}, Harm, []string{"suspects the network", "stop. Services", "are Unknown"}}},
		func(v *view.View) (*Result, error) { return Lose(v, []string{"a", "b", "c"}) })
}

func TestRoll(t *testing.T) {
	const apart = "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}}]}}"
	tell(t, map[string]story{
		"room to spare": {
			[]objects{app("ReplicaSet", "web", "a b", "1", ""), service("web"), budget("web", "minAvailable: 1"), app("DaemonSet", "log", "a b c", "0", ""), service("log")}, Safe,
			[]string{"it needs 2 nodes, and has 3", "a is drained", "b is drained", "c is drained"},
		},
		"one replica on each node":         {[]objects{app("ReplicaSet", "web", "a b c", "1", apart)}, Harm, []string{"3 pods have nowhere to go", "it needs 4 nodes like a, and has 3"}},
		"a budget that allows nothing":     {[]objects{app("ReplicaSet", "web", "a", "1", ""), budget("web", "minAvailable: 1")}, Harm, []string{"More nodes would not"}},
		"the reboot stops the only daemon": {[]objects{app("DaemonSet", "log", "b", "0", ""), service("log")}, Harm, []string{"Service ns/log has no ready endpoint when b goes, until"}},
	}, func(v *view.View) (*Result, error) {
		return Roll(v, []string{"a", "b", "c"}, DrainOptions{IgnoreDaemonSets: true})
	})
}

func TestCapacity(t *testing.T) {
	const spread = "topologySpreadConstraints: [{maxSkew: 1, whenUnsatisfiable: DoNotSchedule, topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: new}}}]"
	limits := named("limitranges", "l", "spec: {limits: [{type: Container, defaultRequest: {cpu: 2}, default: {cpu: 2}, max: {cpu: 2}}]}")
	for _, test := range []struct {
		container, spec string
		more            objects
		without, want   []string
	}{
		{container: "resources: {limits: {cpu: 300m}}", want: []string{"16 more copies of Pod new fit", "first: Insufficient cpu (2 nodes)", "a 3 needs 300m of cpu, has 100m free of 4", "b 13"}},
		{want: []string{"219 more", "Too many pods"}},
		{container: "ports: [{containerPort: 1, hostPort: 1}]", want: []string{"2 more", "free ports"}},
		{container: "resources: {requests: {cpu: 1}}", spec: spread, want: []string{"3 more", "a 1", "b 2 would make 3 pods"}},
		{container: "resources: {requests: {cpu: 1}}", without: []string{"a"}, want: []string{"1 more copy", "ns/web-0 moves to b"}},
		{container: "resources: {requests: {cpu: 1}}", spec: "nodeName: b", want: []string{"4 more"}},
		{container: "resources: {requests: {cpu: 1}}", spec: "runtimeClassName: vm", more: objects{{"runtimeclasses", "metadata: {name: vm}, overhead: {podFixed: {cpu: 1}}"}}, want: []string{"2 more"}},
		{more: limits, want: []string{"2 more", "needs 2 of cpu"}},
		{container: "resources: {limits: {cpu: 3}}", more: limits, want: []string{"0 more", "maximum cpu usage per Container is 2"}},
		{container: "resources: {requests: {cpu: 100m}}", more: named("resourcequotas", "q", "status: {hard: {cpu: 3700m}, used: {cpu: 3}}"), want: []string{"7 more", "quota q has 3 of 3700m cpu in use"}},
		{more: named("resourcequotas", "q", "status: {hard: {memory: 1Gi}}"), want: []string{"0 more", "must specify memory"}},
	} {
		workloads, err := manifest.Workloads([]byte("{apiVersion: v1, kind: Pod, metadata: {name: new, labels: {app: new}}, spec: {containers: [{name: c, image: i, " + test.container + "}], " + test.spec + "}}"))
		if err != nil {
			t.Fatal(err)
		}
		headroom, err := Capacity(serve(t, nodes("a", "b"), app("ReplicaSet", "web", "a", "3", ""), test.more), workloads[0], "ns", test.without)
		if err != nil {
			t.Fatal(err)
		}
		wantText(t, headroom.Print, test.want...)
	}
}
