package lifecycle

import (
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// Status is the status that the pod should have in the API. It keeps what others
// own in the API's copy, and the transition times of previous, its own last result.
func Status(s *State, previous *v1.PodStatus, now time.Time) v1.PodStatus {
	status := s.Pod.Status
	if terminal(status.Phase) {
		return status
	}
	status.ObservedGeneration = s.Pod.Generation
	status.Phase, status.StartTime = s.Phase(), ptr.To(stamp(s.startTime))
	status.NominatedNodeName, status.Reason, status.Message = "", "", ""
	if end := s.Ending; end != nil && (end.Rejected || terminal(status.Phase)) {
		status.Reason, status.Message = string(end.Reason), end.Message
		if end.Rejected {
			status.Phase = v1.PodFailed
			return status
		}
	}
	status.HostIP, status.HostIPs = s.HostIP, []v1.HostIP{{IP: s.HostIP}}
	status.PodIP, status.PodIPs = s.PodIP(), nil
	if status.PodIP != "" {
		status.PodIPs = []v1.PodIP{{IP: status.PodIP}}
	}
	status.InitContainerStatuses, status.ContainerStatuses, status.EphemeralContainerStatuses = nil, nil, nil
	for _, c := range s.Containers {
		list := &status.InitContainerStatuses
		switch c.Role {
		case Regular:
			list = &status.ContainerStatuses
		case Ephemeral:
			list = &status.EphemeralContainerStatuses
		}
		*list = insertByRole(*list, s.containerStatus(c), c.Role)
	}
	status.Conditions = s.conditions(status.Phase, previous, now)
	return status
}

// insertByRole keeps init containers in the spec's order, and sorts the others by name.
func insertByRole(list []v1.ContainerStatus, status v1.ContainerStatus, role Role) []v1.ContainerStatus {
	list = append(list, status)
	for i := len(list) - 1; role >= Regular && i > 0 && list[i].Name < list[i-1].Name; i-- {
		list[i], list[i-1] = list[i-1], list[i]
	}
	return list
}

// stamp drops what the API would, so that a status compares equal to its stored copy.
func stamp(t time.Time) metav1.Time {
	if t.IsZero() {
		return metav1.Time{}
	}
	return metav1.Unix(t.Unix(), 0)
}

func (s *State) containerStatus(c *Container) v1.ContainerStatus {
	status := v1.ContainerStatus{Name: c.Spec.Name, Image: c.Spec.Image, Ready: c.ready()}
	if c.Role != Ephemeral {
		status.Started, status.VolumeMounts = ptr.To(c.started()), mountStatuses(c.Spec)
	}
	run := c.Current
	if run == nil {
		status.State = s.stateBeforeFirstRun(c)
		return status
	}
	status.ContainerID, status.RestartCount = IDPrefix+run.ID, run.Attempt
	status.Image, status.ImageID, status.User = run.ImageName, run.ImageRef, run.User
	status.AllocatedResources, status.Resources = c.Allocated.Requests, ptr.To(c.Applied)
	status.State = run.state()
	// The kubelet discards the earlier runs of a deleted pod's dead containers.
	if c.Previous != nil && (!run.Exited || s.Pod.DeletionTimestamp == nil) {
		status.LastTerminationState = c.Previous.state()
	}
	// Only a container that will run again waits. One that will not keeps its exit code on show.
	if run.Exited && c.waiting != nil && !s.Stopping() && (s.restarts(c) || c.Role == Init && !s.ranHere(c)) {
		status.State, status.LastTerminationState = v1.ContainerState{Waiting: c.waiting}, run.state()
	}
	return status
}

func (s *State) stateBeforeFirstRun(c *Container) v1.ContainerState {
	gate := s.initGate()
	switch {
	case s.released && (gate == nil || gate == c):
		return v1.ContainerState{Terminated: &v1.ContainerStateTerminated{ExitCode: unknownExitCode, Reason: unknownReason, Message: unknownMessage}}
	case c.waiting != nil:
		return v1.ContainerState{Waiting: c.waiting}
	case len(s.Pod.Spec.InitContainers) > 0:
		return v1.ContainerState{Waiting: &v1.ContainerStateWaiting{Reason: string(PodInitializing)}}
	}
	return v1.ContainerState{Waiting: &v1.ContainerStateWaiting{Reason: string(ContainerCreating)}}
}

func (r *Run) state() v1.ContainerState {
	if !r.Exited {
		return v1.ContainerState{Running: &v1.ContainerStateRunning{StartedAt: stamp(r.StartedAt)}}
	}
	return v1.ContainerState{Terminated: &v1.ContainerStateTerminated{
		ExitCode: r.ExitCode, Reason: r.Reason, Message: r.Message,
		StartedAt: stamp(r.StartedAt), FinishedAt: stamp(r.FinishedAt), ContainerID: IDPrefix + r.ID,
	}}
}

func mountStatuses(spec *v1.Container) (statuses []v1.VolumeMountStatus) {
	for _, mount := range spec.VolumeMounts {
		status := v1.VolumeMountStatus{Name: mount.Name, MountPath: mount.MountPath, ReadOnly: mount.ReadOnly}
		if mount.ReadOnly {
			mode := v1.RecursiveReadOnlyEnabled
			if ptr.Deref(mount.RecursiveReadOnly, v1.RecursiveReadOnlyDisabled) == v1.RecursiveReadOnlyDisabled {
				mode = v1.RecursiveReadOnlyDisabled
			}
			status.RecursiveReadOnly = &mode
		}
		statuses = append(statuses, status)
	}
	return statuses
}
