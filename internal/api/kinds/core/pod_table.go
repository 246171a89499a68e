package core

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/api/kinds/check"
	"github.com/coracle/coracle/internal/api/kinds/table"
	"github.com/coracle/coracle/internal/podrefs"
)

// podSummary is what a pod's row says of its containers.
type podSummary struct {
	status       string
	ready, total int
	restarts     restartCount
}

type restartCount struct {
	count int32
	last  time.Time
}

func (r *restartCount) add(s *corev1.ContainerStatus) {
	r.count += s.RestartCount
	if ended := s.LastTerminationState.Terminated; ended != nil && ended.FinishedAt.After(r.last) {
		r.last = ended.FinishedAt.Time
	}
}

func (r restartCount) String() string {
	if r.count == 0 || r.last.IsZero() {
		return strconv.Itoa(int(r.count))
	}
	return fmt.Sprintf("%d (%s ago)", r.count, table.Since(r.last))
}

func podRow(pod *corev1.Pod) []any {
	s := summarizePod(pod)
	return []any{
		pod.Name, fmt.Sprintf("%d/%d", s.ready, s.total), s.status, s.restarts.String(), pod.CreationTimestamp,
		cmp.Or(pod.Status.PodIP, table.None), cmp.Or(pod.Spec.NodeName, table.None),
		cmp.Or(pod.Status.NominatedNodeName, table.None), readinessGates(pod),
	}
}

// PodStatus is a pod's STATUS column.
func PodStatus(pod *corev1.Pod) string { return summarizePod(pod).status }

func summarizePod(pod *corev1.Pod) podSummary {
	s := podSummary{status: cmp.Or(pod.Status.Reason, string(pod.Status.Phase)), total: len(pod.Spec.Containers)}
	if c := podCondition(pod, corev1.PodScheduled); c != nil && c.Reason == corev1.PodReasonSchedulingGated {
		s.status = c.Reason
	}
	sidecarRestarts, initializing := s.addInitContainers(pod)
	if !initializing || podIs(pod, corev1.PodInitialized) {
		s.restarts = sidecarRestarts
		s.addContainers(pod)
	}
	switch {
	case pod.DeletionTimestamp == nil:
	case pod.Status.Reason == "NodeLost":
		s.status = "Unknown"
	case !finished(pod):
		s.status = "Terminating"
	}
	return s
}

// addInitContainers stops at the first init container that holds the pod up.
func (s *podSummary) addInitContainers(pod *corev1.Pod) (sidecarRestarts restartCount, initializing bool) {
	sidecars := map[string]bool{}
	for i := range pod.Spec.InitContainers {
		if c := &pod.Spec.InitContainers[i]; podrefs.IsSidecar(c) {
			sidecars[c.Name] = true
			s.total++
		}
	}
	for i := range pod.Status.InitContainerStatuses {
		c := &pod.Status.InitContainerStatuses[i]
		s.restarts.add(c)
		if sidecars[c.Name] {
			sidecarRestarts.add(c)
		}
		switch ended, waiting := c.State.Terminated, c.State.Waiting; {
		case ended != nil && ended.ExitCode == 0:
			continue
		case sidecars[c.Name] && ptr.Deref(c.Started, false):
			s.ready += check.Count(c.Ready)
			continue
		case ended != nil:
			s.status = "Init:" + exitReason(ended)
		case waiting != nil && waiting.Reason != "" && waiting.Reason != "PodInitializing":
			s.status = "Init:" + waiting.Reason
		default:
			s.status = fmt.Sprintf("Init:%d/%d", i, len(pod.Spec.InitContainers))
		}
		return sidecarRestarts, true
	}
	return sidecarRestarts, false
}

// addContainers goes backwards, so that the first container with something to say has the last word.
func (s *podSummary) addContainers(pod *corev1.Pod) {
	running := false
	for _, c := range slices.Backward(pod.Status.ContainerStatuses) {
		s.restarts.add(&c)
		switch ended, waiting := c.State.Terminated, c.State.Waiting; {
		case waiting != nil && waiting.Reason != "":
			s.status = waiting.Reason
		case ended != nil:
			s.status = exitReason(ended)
		case c.Ready && c.State.Running != nil:
			running = true
			s.ready++
		}
	}
	switch {
	case s.status != "Completed":
	case running && podIs(pod, corev1.PodReady):
		s.status = "Running"
	case running:
		s.status = "NotReady"
	}
}

func exitReason(ended *corev1.ContainerStateTerminated) string {
	switch {
	case ended.Reason != "":
		return ended.Reason
	case ended.Signal != 0:
		return fmt.Sprintf("Signal:%d", ended.Signal)
	}
	return fmt.Sprintf("ExitCode:%d", ended.ExitCode)
}

func podIs(pod *corev1.Pod, t corev1.PodConditionType) bool {
	c := podCondition(pod, t)
	return c != nil && c.Status == corev1.ConditionTrue
}

func readinessGates(pod *corev1.Pod) string {
	if len(pod.Spec.ReadinessGates) == 0 {
		return table.None
	}
	passed := 0
	for _, gate := range pod.Spec.ReadinessGates {
		passed += check.Count(podIs(pod, gate.ConditionType))
	}
	return fmt.Sprintf("%d/%d", passed, len(pod.Spec.ReadinessGates))
}

func podRowConditions(pod *corev1.Pod) []metav1.TableRowCondition {
	if !finished(pod) {
		return nil
	}
	message := "The pod has completed successfully."
	if pod.Status.Phase == corev1.PodFailed {
		message = "The pod failed."
	}
	return []metav1.TableRowCondition{{Type: metav1.RowCompleted, Status: metav1.ConditionTrue, Reason: string(pod.Status.Phase), Message: message}}
}
