package explain

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/internal/agent/lifecycle"
	"github.com/coracle/coracle/internal/podrefs"
)

// The causes that lie in one of a pod's containers.
const (
	Initializing   Cause = "Initializing"
	Crashing       Cause = "Crashing"
	OutOfMemory    Cause = "OutOfMemory"
	KilledByProbe  Cause = "KilledByProbe"
	ImagePull      Cause = "ImagePull"
	CannotStart    Cause = "CannotStart"
	StartupPending Cause = "StartupPending"
	NotReady       Cause = "NotReady"
)

const logLines = 10

// container is one of a pod's, with its status.
type container struct {
	*corev1.Container
	status corev1.ContainerStatus
	// step counts init containers from 1, and is 0 for the others.
	step, steps int
}

func containersOf(pod *corev1.Pod) (all []container) {
	statuses := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
	specs := slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers)
	for i := range specs {
		c := container{Container: &specs[i], steps: len(pod.Spec.InitContainers)}
		if i < c.steps {
			c.step = i + 1
		}
		if at := slices.IndexFunc(statuses, func(s corev1.ContainerStatus) bool { return s.Name == c.Name }); at >= 0 {
			c.status = statuses[at]
		}
		all = append(all, c)
	}
	return all
}

func (c container) isSidecar() bool {
	return c.step > 0 && podrefs.IsSidecar(c.Container)
}

func (c container) runsOnce() bool { return c.step > 0 && !c.isSidecar() }

func (c container) succeeded() bool {
	return c.status.State.Terminated != nil && c.status.State.Terminated.ExitCode == 0
}

// blame ranks containers that are not ready by how much they say of the pod's state.
func (c container) blame() int {
	switch {
	case c.awaitsTurn():
		return 1
	case c.succeeded():
		return 3
	case c.status.State.Running == nil:
		return 4
	case c.isSidecar() && c.status.Started != nil && *c.status.Started:
		return 0 // it holds no other container back
	}
	return 2
}

func (c container) String() string {
	switch {
	case c.runsOnce():
		return fmt.Sprintf("init container %s (%d of %d)", c.Name, c.step, c.steps)
	case c.step > 0:
		return "sidecar " + c.Name
	}
	return "container " + c.Name
}

func (c container) waitsFor() lifecycle.Reason {
	if c.status.State.Waiting == nil {
		return ""
	}
	return lifecycle.Reason(c.status.State.Waiting.Reason)
}

// lastRun is the latest that has ended, or nil.
func (c container) lastRun() *corev1.ContainerStateTerminated {
	return cmp.Or(c.status.State.Terminated, c.status.LastTerminationState.Terminated)
}

// awaitsTurn says whether nothing has been tried for the container yet.
func (c container) awaitsTurn() bool {
	reason := c.waitsFor()
	return c.status.Name == "" || reason == lifecycle.ContainerCreating || reason == lifecycle.PodInitializing
}

// troubledContainer explains the first container that keeps the pod from being Ready, and says whether there is one.
func (p *podCase) troubledContainer() bool {
	unready := slices.DeleteFunc(containersOf(p.pod), func(c container) bool { return c.status.Ready || c.runsOnce() && c.succeeded() })
	if len(unready) == 0 {
		return false
	}
	c := slices.MaxFunc(unready, func(a, b container) int { return cmp.Compare(a.blame(), b.blame()) })
	switch reason := c.waitsFor(); {
	case c.awaitsTurn():
		p.preparing()
	case reason == lifecycle.ErrImagePull, reason == lifecycle.ImagePullBackOff, reason == lifecycle.ErrImageNeverPull, reason == lifecycle.InvalidImageName:
		p.cannotPull(c)
	case c.status.State.Running != nil:
		p.runningUnready(c)
	case c.lastRun() != nil && (reason == "" || reason == lifecycle.CrashLoopBackOff):
		p.crashed(c)
		p.nextRestart(c)
	case c.status.State.Waiting != nil:
		p.is(CannotStart, "cannot start its %s: %s", c, cmp.Or(c.status.State.Waiting.Message, string(reason)))
		p.quoted = append(p.quoted, "Failed")
		p.then("The node keeps trying, so it starts by itself once that is mended.")
	default:
		p.preparing()
	}
	return true
}

func (p *podCase) runningUnready(c container) {
	since := when(c.status.State.Running.StartedAt.Time, p.v.Now)
	switch started := c.status.Started == nil || *c.status.Started; {
	case c.runsOnce():
		p.is(Initializing, "is waiting for its %s to finish, which has run since %s", c, since)
		p.then("The next container starts when this one exits with code 0. Nothing limits how long that takes, unless the pod sets activeDeadlineSeconds.")
	case !started && c.StartupProbe != nil:
		p.is(StartupPending, "is not Ready, because the startup probe of its %s has not passed since it started at %s", c, since)
		p.then("Its other probes wait until then. After %s in a row the container is restarted.", count(c.StartupProbe.FailureThreshold, "failure"))
	case c.ReadinessProbe != nil:
		p.is(NotReady, "is running but not Ready, because the readiness probe of its %s %s", c, p.readinessTrouble(c))
		p.then("Services send it no traffic until the probe passes. A readiness probe never restarts a container.")
	default:
		p.is(Starting, "has started its %s at %s, which is about to be marked ready", c, since)
	}
	p.recallRestarts()
	p.showLogs(c)
}

func (p *podCase) cannotPull(c container) {
	detail := c.status.State.Waiting.Message
	var failure *corev1.Event
	for _, event := range p.events {
		if strings.HasPrefix(event.Message, fmt.Sprintf("Failed to pull image %q", c.Image)) {
			failure, detail = event, event.Message
		}
	}
	p.is(ImagePull, "cannot start its %s, because the image %s cannot be had", c, c.Image)
	p.show("Image", "%s", detail)
	p.quoted = append(p.quoted, "Failed", "InspectFailed", "ErrImageNeverPull")
	if failure != nil {
		tries := occurrences(failure)
		p.show("Image", "It has failed %s, last at %s.", count(tries, "time"), when(lastSeen(failure), p.v.Now))
		p.then("The next pull is due at about %s.", when(lastSeen(failure).Add(p.backOff(int(tries))), p.v.Now))
	}
	p.then("Check the name and tag, and imagePullSecrets for a private registry. Changing the image mends the pod in place.")
	if p.v.Coracle {
		p.then("For an image of your own: coracle image load FILE.tar")
	}
}

func (p *podCase) showLogs(c container) {
	options := &corev1.PodLogOptions{Container: c.Name, TailLines: new(int64(logLines)), LimitBytes: new(int64(8 << 10))}
	ctx, cancel := context.WithTimeout(p.v.Context, nodePatience)
	defer cancel()
	result := p.v.Client.CoreV1().Pods(p.Namespace).GetLogs(p.Name, options).Do(ctx)
	if err := result.Error(); err != nil {
		p.v.Gap("Could not read the log of %s in pod %s: %v", c.Name, p.Name, err)
		return
	}
	text, _ := result.Raw() // its error is the one above
	for line := range strings.Lines(string(text)) {
		p.show("Last log lines of "+c.Name, "%s", strings.TrimRight(line, "\r\n"))
	}
}

func (p *podCase) backOff(failures int) time.Duration {
	return (&lifecycle.State{Scale: p.v.TimeScale}).BackOff(failures)
}
