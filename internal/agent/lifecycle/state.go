// Package lifecycle decides what happens next to a pod, and says what its status is.
//
// It has no clock and does no I/O. A pod's worker keeps one State, tells it what
// the API and the runtime show, calls Decide, and carries out the plan. It marks
// each action with Begin when it starts on it, and with Finish when it is done.
package lifecycle

import (
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/internal/agent/probe"
	"github.com/coracle/coracle/internal/podrefs"
	"github.com/coracle/coracle/internal/timescale"
)

// IDPrefix comes before the runtime's ID in a status's containerID.
const IDPrefix = "libcontainer://"

// State is all that is known about one pod.
type State struct {
	// Pod is the API's latest copy. Its resources may not have been granted yet.
	Pod *v1.Pod
	// Gone is set once the API no longer holds the pod.
	Gone bool
	// Ending is set when the node, rather than the user or the containers, ends the pod.
	Ending *Ending
	// Pending says why the resources in Pod's spec have not been granted.
	Pending *PendingResize
	// Sandbox is the newest one, or nil.
	Sandbox *Sandbox
	// Containers are the init, regular and ephemeral ones, in that order.
	Containers []*Container

	HostIP string
	Scale  timescale.Scale
	// since is when this agent took the pod, and startTime when the first one did.
	since, startTime time.Time

	volumes, sandbox, release, resize job
	mounted, released                 bool
	// remount records a change that came while the volumes were being written.
	remount bool
	// refreshAt is when the volumes next need attention, such as a new token.
	refreshAt   time.Time
	resizeError string
}

// job is an action that takes time and may fail.
type job struct {
	busy     bool
	failures int
	retryAt  time.Time
}

// Sandbox holds what a pod's containers share.
type Sandbox struct {
	ID      string
	Attempt uint32
	Ready   bool
	IP      string
}

// Role is a container's part in its pod.
type Role int

// The roles. A sidecar is an init container that keeps running.
const (
	Init Role = iota
	Sidecar
	Regular
	Ephemeral
)

// Container is one entry of the pod's spec, through all of its runs.
type Container struct {
	Spec *v1.Container
	Role Role
	// Target is the container whose processes an ephemeral container sees.
	Target string
	// Current is the latest run, and Previous the one before. Either may be nil.
	Current, Previous *Run
	// Allocated are the resources that the node has granted, and Applied those
	// that the current run has.
	Allocated, Applied v1.ResourceRequirements

	probes    map[probe.Type]*probe.Tracker
	startupAt time.Time
	starting  bool
	// sourcesChanged records a change since the last Start began, which that may have missed.
	sourcesChanged bool
	stopping       *stopping
	// again is set when the agent stopped the current run in order to replace it.
	again bool
	// failure is why the last start failed.
	failure *failure
	// waiting is the reason that the status shows, and remindedAt when an event last gave it.
	waiting    *v1.ContainerStateWaiting
	remindedAt time.Time
}

// Run is one run of a container, as the runtime reports it.
type Run struct {
	ID, Sandbox string
	// Attempt is the container's restart count during this run.
	Attempt int32
	// Streak is how many restarts in a row led to this run. It sets the next back-off.
	Streak int
	// SpecImage is what the spec named; ImageName and ImageRef are what that turned out to be.
	SpecImage, ImageName, ImageRef string
	User                           *v1.ContainerUser

	StartedAt, FinishedAt time.Time
	Exited                bool
	ExitCode              int32
	Reason, Message       string
	// Unready overrules the probes of a simulated container.
	Unready bool
}

type stopping struct {
	// deadline is when the grace period ends.
	deadline time.Time
	inHook   bool
	// signalled is the deadline that the runtime was last given.
	signalled, retryAt time.Time
}

type failure struct {
	Waiting
	image   string
	attempt int32
	at      time.Time
	count   int
}

// Ending is the node's verdict on a pod. It makes the pod Failed.
type Ending struct {
	Reason  Reason
	Message string
	// Grace, unless nil, bounds the pod's own grace period.
	Grace *time.Duration
	// Disruption adds the DisruptionTarget condition.
	Disruption bool
	// Rejected means that the pod was never let in.
	Rejected bool
}

// Error lets an action fail in a way that ends the pod.
func (e *Ending) Error() string { return e.Message }

// PendingResize is a change of resources that does not fit the node.
type PendingResize struct {
	// Reason is Deferred or Infeasible.
	Reason, Message string
}

// New makes the state of a pod that an agent sees for the first time. It starts
// from the pod's status, which is all that is left of runs that the runtime has lost.
func New(pod *v1.Pod, hostIP string, scale timescale.Scale, now time.Time) *State {
	s := &State{HostIP: hostIP, Scale: scale, since: now, startTime: now}
	if pod.Status.StartTime != nil {
		s.startTime = pod.Status.StartTime.Time
	}
	s.SetPod(pod)
	for _, statuses := range [][]v1.ContainerStatus{
		pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses, pod.Status.EphemeralContainerStatuses,
	} {
		for i := range statuses {
			if c := s.Container(statuses[i].Name); c != nil {
				c.adopt(&statuses[i])
			}
		}
	}
	return s
}

// SetPod takes in a newer copy of the pod. A pod can only gain containers, at the end.
func (s *State) SetPod(pod *v1.Pod) {
	s.Pod = pod
	for i := range pod.Spec.InitContainers {
		spec, role := &pod.Spec.InitContainers[i], Init
		if podrefs.IsSidecar(spec) {
			role = Sidecar
		}
		s.setSpec(spec, role)
	}
	for i := range pod.Spec.Containers {
		s.setSpec(&pod.Spec.Containers[i], Regular)
	}
	for i := range pod.Spec.EphemeralContainers {
		spec := &pod.Spec.EphemeralContainers[i]
		s.setSpec((*v1.Container)(&spec.EphemeralContainerCommon), Ephemeral).Target = spec.TargetContainerName
	}
}

func (s *State) setSpec(spec *v1.Container, role Role) *Container {
	c := s.Container(spec.Name)
	if c == nil {
		c = &Container{Role: role, Allocated: spec.Resources, Applied: spec.Resources}
		for _, kind := range probe.Types() {
			if kind.Of(spec) == nil {
				continue
			}
			if c.probes == nil {
				c.probes = map[probe.Type]*probe.Tracker{}
			}
			c.probes[kind] = &probe.Tracker{Record: probe.Record{Container: spec.Name, Type: kind}}
		}
		s.Containers = append(s.Containers, c)
	}
	c.Spec = spec
	if c.failure != nil && c.failure.image != spec.Image {
		c.failure, c.waiting = nil, nil
	}
	return c
}

// Container finds a container by name, or returns nil.
func (s *State) Container(name string) *Container {
	for _, c := range s.Containers {
		if c.Spec.Name == name {
			return c
		}
	}
	return nil
}

// End records the node's verdict, unless the pod has one or has ended by itself.
func (s *State) End(ending Ending) (accepted bool) {
	if s.Ending != nil || terminal(s.Pod.Status.Phase) || terminal(s.naturalPhase()) {
		return false
	}
	s.Ending = &ending
	return true
}

// SourcesChanged says that something the pod reads has changed: a ConfigMap, a
// Secret, a claim or its own metadata. Whatever waited for that is tried at once.
func (s *State) SourcesChanged() {
	s.remount, s.volumes.retryAt = true, time.Time{}
	for _, c := range s.Containers {
		c.sourcesChanged = true
		if c.failure != nil && c.failure.Reason == CreateContainerConfigError {
			c.failure.at = time.Time{}
		}
	}
}

// Unsettled says that the pod is in a passing state that the kubelet never reports:
// being released, replacing a container that it stopped, or stopping one whose
// postStart hook failed.
func (s *State) Unsettled() bool {
	return s.release.busy || !s.Stopping() && slices.ContainsFunc(s.Containers, func(c *Container) bool {
		return c.starting && c.again && c.waiting == nil && c.Current.SpecImage == c.Spec.Image || c.Running() && c.hookFailed()
	})
}

// Releasing says that a Release is under way.
func (s *State) Releasing() bool { return s.release.busy }

// Released says that the pod has ended and holds no process, address or volume.
func (s *State) Released() bool { return s.released }

// PodIP is empty until the pod has a sandbox.
func (s *State) PodIP() string {
	switch {
	case s.Pod.Spec.HostNetwork:
		return s.HostIP
	case s.Sandbox != nil && s.Sandbox.IP != "":
		return s.Sandbox.IP
	case s.Stopping():
		// A finished pod shows the address that it had.
		return s.Pod.Status.PodIP
	}
	return ""
}

func (s *State) sandboxReady() bool { return s.Sandbox != nil && s.Sandbox.Ready }

// ranHere says whether the container has run in the present sandbox.
func (s *State) ranHere(c *Container) bool {
	return c.Current != nil && s.Sandbox != nil && c.Current.Sandbox == s.Sandbox.ID
}

// Running says whether the container's process lives.
func (c *Container) Running() bool { return c.Current != nil && !c.Current.Exited }

func (c *Container) exited() bool { return c.Current != nil && c.Current.Exited }

func (c *Container) succeeded() bool { return c.exited() && c.Current.ExitCode == 0 }

// NextAttempt is the restart count of the container's next run.
func (c *Container) NextAttempt() int32 {
	if c.Current == nil {
		return 0
	}
	return c.Current.Attempt + 1
}

// Starting says that a Start of the container is under way.
func (c *Container) Starting() bool { return c.starting }
