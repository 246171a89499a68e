package integration

import (
	"context"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
)

// heartbeat renews a node's lease until the function that it returns is called.
func (s stage) heartbeat(node string) (stop func()) {
	ctx, cancel := context.WithCancel(s.t.Context())
	var beating sync.WaitGroup
	beating.Go(func() {
		wait.UntilWithContext(ctx, func(context.Context) {
			// A renewal that fails shows as a node that is lost.
			_ = s.tryPut("leases/"+node, "spec: {renewTime: '"+time.Now().UTC().Format(metav1.RFC3339Micro)+"'}")
		}, s.Spec.TimeScale.LeaseRenewal()/4)
	})
	stop = func() {
		cancel()
		beating.Wait()
	}
	s.t.Cleanup(stop)
	return stop
}

const (
	nodeTaints  = "{range .spec.taints[*]}{.key}:{.effect} {end}"
	podDisposal = `{.status.conditions[?(@.type=="Ready")].status} {.status.conditions[?(@.type=="DisruptionTarget")].reason} {.metadata.deletionGracePeriodSeconds}`
)

func TestASilentNodeLosesItsPodsUnlessEveryNodeIsSilent(t *testing.T) {
	s := newStage(t, 5)
	stopA, stopB := s.heartbeat("a"), s.heartbeat("b")
	s.node("a")
	s.node("b")
	s.pod("hasty", "0", "nodeName: a, tolerations: [{key: node.kubernetes.io/unreachable, effect: NoExecute, tolerationSeconds: 5}]")
	s.pod("patient", "0", "nodeName: a, tolerations: [{key: node.kubernetes.io/unreachable, effect: NoExecute, tolerationSeconds: 36000}]")
	s.run("hasty")
	s.run("patient")

	stopA()
	s.await("nodes/a", "{.status.conditions[0].status} {.status.conditions[0].reason}", "^Unknown NodeStatusUnknown$")
	s.await("nodes/a", nodeTaints, "^node.kubernetes.io/unreachable:NoSchedule node.kubernetes.io/unreachable:NoExecute $")
	s.await("pods/hasty", podDisposal, "^False DeletionByTaintManager 30$")
	s.awaitEvent("hasty", "TaintManagerEviction: Marking for deletion Pod default/hasty")
	s.await("pods/patient", podDisposal, "^False  $")
	s.want("nodes/b", nodeTaints, "")

	stopB()
	s.await("nodes/a", nodeTaints, "^node.kubernetes.io/unreachable:NoSchedule $")
	s.awaitEvent("patient", "TaintManagerEviction: Cancelling deletion of Pod default/patient")

	s.heartbeat("b")
	s.patch("nodes/b/status", "status: {conditions: [{type: Ready, status: 'True'}, {type: DiskPressure, status: 'True'}]}")
	s.await("nodes/b", nodeTaints, "^node.kubernetes.io/disk-pressure:NoSchedule $")
	s.await("nodes/a", nodeTaints, "NoExecute")
}

func TestOldTimestampsEvictNothingAfterARestart(t *testing.T) {
	s := newStage(t, noTimers)
	s.node("a")
	s.put("leases/a", "spec: {renewTime: '2020-01-01T00:00:00.000000Z'}")
	s.pod("patient", "0", "nodeName: a, tolerations: [{key: repair, effect: NoExecute, tolerationSeconds: 60}]")
	s.run("patient")
	s.patch("nodes/a", "spec: {taints: [{key: repair, effect: NoExecute, timeAdded: '2020-01-01T00:00:00Z'}]}")
	s.restart(t)
	s.pod("intolerant", "0", "nodeName: a")
	s.await("pods/intolerant", podDisposal, "DeletionByTaintManager 30$")
	s.want("pods/patient", podDisposal, "True  ")
	s.want("nodes/a", "{.status.conditions[0].status}", "True")
}
