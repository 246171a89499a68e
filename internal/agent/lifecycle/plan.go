package lifecycle

import (
	"time"

	"github.com/coracle/coracle/internal/agent/probe"
)

// Plan is what to do now, and when to decide again if nothing else happens.
type Plan struct {
	Actions []Action
	// WakeAt is zero if only an event can change the decision.
	WakeAt time.Time
}

// Action is one step, with its reason.
type Action struct {
	Do        Verb
	Container string
	Why       Reason
	// Message is upstream's text for the action's event, if it has one.
	Message string
	// Probe is for Check.
	Probe probe.Type
	// Streak is for Start.
	Streak int
	// Deadline is for Stop, Hasten and Signal: when the grace period ends.
	Deadline time.Time
}

// Verb is a kind of action.
type Verb string

// The actions.
const (
	// Mount sets up the pod's volumes, or brings them up to date.
	Mount Verb = "Mount"
	// RunSandbox makes a sandbox, in place of any earlier one.
	RunSandbox Verb = "RunSandbox"
	// Start pulls a container's image, starts it and runs its postStart hook.
	Start Verb = "Start"
	// Wait tells the user that a container is in back-off.
	Wait Verb = "Wait"
	// Check makes one attempt of a probe.
	Check Verb = "Check"
	// Resize gives the pod and its running containers their allocated resources.
	Resize Verb = "Resize"
	// Stop begins a container's grace period with its preStop hook.
	Stop Verb = "Stop"
	// Hasten shortens a grace period that has begun.
	Hasten Verb = "Hasten"
	// Signal sends the stop signal, and kills the container at the deadline.
	Signal Verb = "Signal"
	// Expire fails a pod that has outlived activeDeadlineSeconds.
	Expire Verb = "Expire"
	// Release frees the sandbox and volumes of a pod that has ended.
	Release Verb = "Release"
)

// Reason says why. Those that clients see are spelled as upstream's.
type Reason string

// Why a sandbox or container is started.
const (
	FirstRun       Reason = "FirstRun"
	Exited         Reason = "Exited"
	SandboxChanged Reason = "SandboxChanged"
)

// Why a container is stopped.
const (
	PodEnding           Reason = "PodEnding"
	DefinitionChanged   Reason = "DefinitionChanged"
	ResizeNeedsRestart  Reason = "ResizeNeedsRestart"
	StartupProbeFailed  Reason = "StartupProbeFailed"
	LivenessProbeFailed Reason = "LivenessProbeFailed"
	FailedPostStartHook Reason = "FailedPostStartHook"
)

// Why a container waits.
const (
	ContainerCreating          Reason = "ContainerCreating"
	PodInitializing            Reason = "PodInitializing"
	CrashLoopBackOff           Reason = "CrashLoopBackOff"
	ErrImagePull               Reason = "ErrImagePull"
	ImagePullBackOff           Reason = "ImagePullBackOff"
	ErrImageNeverPull          Reason = "ErrImageNeverPull"
	InvalidImageName           Reason = "InvalidImageName"
	ImageInspectError          Reason = "ImageInspectError"
	CreateContainerConfigError Reason = "CreateContainerConfigError"
	CreateContainerError       Reason = "CreateContainerError"
	RunContainerError          Reason = "RunContainerError"
	PostStartHookError         Reason = "PostStartHookError"
)

// Why the node ends a pod. A pod that does not fit has the scheduler's reason.
const (
	DeadlineExceeded Reason = "DeadlineExceeded"
	Evicted          Reason = "Evicted"
	Terminated       Reason = "Terminated"
	NodeShutdown     Reason = "NodeShutdown"
)

// Waiting is the error of a Start that failed.
type Waiting struct {
	Reason  Reason
	Message string
}

func (w *Waiting) Error() string { return w.Message }

// minGrace is what a container gets after its stop signal, even when forced.
const minGrace = 2 * time.Second

// Timeout is the number of seconds between a Signal at now and the kill.
func (a Action) Timeout(now time.Time) int64 {
	return int64(max(a.Deadline.Sub(now), minGrace).Round(time.Second) / time.Second)
}
