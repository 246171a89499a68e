package integration

import (
	"fmt"
	"strings"
	"testing"
)

func TestAWaitingPodIsPlacedOnceItFits(t *testing.T) {
	s := newStage(t, noTimers)
	s.pod("first", "2", "")
	s.awaitUnschedulable("first", "^no nodes available to schedule pods$")
	s.node("a")
	s.awaitOn("first", "a")
	s.awaitEvent("first", "Scheduled: Successfully assigned default/first to a")

	s.pod("second", "1", "")
	s.awaitEvent("second", `FailedScheduling: 0/1 nodes are available: 1 Insufficient cpu\. preemption: .* No preemption victims found`)
	s.patch("nodes/a", "spec: {unschedulable: true}")
	s.await("nodes/a", "{.spec.taints[*].key}", "^node.kubernetes.io/unschedulable$")
	s.awaitUnschedulable("second", "were unschedulable")
	s.patch("nodes/a", "spec: {unschedulable: false}")
	s.awaitUnschedulable("second", "Insufficient cpu")
	s.patch("pods/first/status", "status: {phase: Succeeded}")
	s.awaitOn("second", "a")

	s.pod("foreign", "0", "schedulerName: other")
	s.pod("gated", "0", "schedulingGates: [{name: example.com/wait}]")
	s.pod("later", "0", "")
	s.awaitOn("later", "a")
	s.want("pods/gated", "{.spec.nodeName}{.status.conditions[*].reason}", "SchedulingGated")
	s.patch("pods/gated", "spec: {schedulingGates: null}")
	s.awaitOn("gated", "a")
	s.want("pods/foreign", "{.spec.nodeName}{.status.conditions}", "")

	metrics := string(must(s.raw().Get().AbsPath("/metrics").DoRaw(t.Context()))(t))
	for _, series := range []string{`scheduler_schedule_attempts_total{profile="default-scheduler",result="scheduled"}`, `scheduler_pending_pods{queue="gated"}`} {
		if !strings.Contains(metrics, series) {
			t.Errorf("/metrics lacks %s", series)
		}
	}
}

func TestPreemptionHoldsItsRoomAcrossARestart(t *testing.T) {
	s := newStage(t, noTimers)
	s.node("a")
	s.put("priorityclasses/high", "value: 1000")
	s.pod("humble", "2", "")
	s.run("humble")
	s.pod("small", "1", "")
	s.pod("urgent", "2", "priorityClassName: high")
	s.await("pods/urgent", "{.status.nominatedNodeName}", "^a$")
	s.await("pods/humble", `{.status.conditions[?(@.type=="DisruptionTarget")].reason} {.metadata.deletionTimestamp}`, "^PreemptionByScheduler .")
	s.awaitEvent("humble", "Preempted: Preempted by pod .* on node a")

	s.restart(t)
	s.awaitUnschedulable("urgent", "not eligible due to a terminating pod on the nominated node")
	s.remove("pods/humble")
	s.awaitOn("urgent", "a")
	s.want("pods/small", "{.spec.nodeName}", "")
}

func TestABurstOfPodsOverfillsNoNode(t *testing.T) {
	s := newStage(t, noTimers)
	for i := range 3 {
		s.node(fmt.Sprint("n", i))
	}
	s.put("deployments/web", `spec: {replicas: 70, selector: {matchLabels: {app: web}},
		template: {metadata: {labels: {app: web}}, spec: {containers: [{name: c, image: i, resources: {requests: {cpu: 100m}}}]}}}`)
	s.await("pods", `{range .items[*]}{.status.conditions[0].status}{"\n"}{end}`, `^((True|False)\n){70}$`)
	nodes := s.read("pods", "{.items[*].spec.nodeName}")
	for i := range 3 {
		if pods := strings.Count(nodes, fmt.Sprint("n", i)); pods != 20 {
			t.Errorf("node %d has %d pods, and room for 20", i, pods)
		}
	}
}
