package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	v1 "k8s.io/api/core/v1"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/coracle/coracle/internal/agent/lifecycle"
	"github.com/coracle/coracle/internal/agent/podspec"
	"github.com/coracle/coracle/internal/runtime"
)

func (w *worker) selector() map[string]string {
	return map[string]string{podspec.PodUIDLabel: string(w.uid)}
}

// eachSandbox calls do for every sandbox that the pod has had and still has a record of.
func (w *worker) eachSandbox(ctx context.Context, do func(ctx context.Context, id string) error) error {
	sandboxes, err := w.agent.Runtime.ListPodSandbox(ctx, &cri.PodSandboxFilter{LabelSelector: w.selector()})
	for _, sandbox := range sandboxes {
		err = errors.Join(err, do(ctx, sandbox.Id))
	}
	return err
}

// observe reads what the runtime holds for the pod, and removes what is of no more use.
func (w *worker) observe(ctx context.Context, now time.Time) error {
	// While those are under way, records may vanish between the list and the look.
	if w.removing || w.state.Releasing() {
		return nil
	}
	rt := w.agent.Runtime
	var newest *lifecycle.Sandbox
	unused := map[string]bool{}
	err := w.eachSandbox(ctx, func(ctx context.Context, id string) error {
		response, err := rt.PodSandboxStatus(ctx, id, false)
		if status := response.GetStatus(); err == nil && (newest == nil || status.Metadata.Attempt > newest.Attempt) {
			newest = &lifecycle.Sandbox{ID: id, Attempt: status.Metadata.Attempt, Ready: status.State == cri.PodSandboxState_SANDBOX_READY, IP: status.Network.GetIp()}
		}
		unused[id] = true
		return err
	})
	if err != nil {
		return fmt.Errorf("read the pod's sandboxes: %w", err)
	}
	runs, err := w.runs(ctx, unused)
	if err != nil {
		return fmt.Errorf("read the pod's containers: %w", err)
	}
	for name, stale := range w.state.Observe(newest, runs, now) {
		for _, run := range stale {
			err = errors.Join(err, rt.RemoveContainer(ctx, run.ID), w.agent.Files.ForgetRun(w.uid, name, run.Attempt))
		}
	}
	for id := range unused {
		if id != newest.ID {
			err = errors.Join(err, rt.RemovePodSandbox(ctx, id))
		}
	}
	if err != nil {
		// The pod need not wait for this, and the next look tries again.
		w.logError(ctx, fmt.Errorf("remove old containers: %w", err))
	}
	return nil
}

// runs reads each container's runs, and strikes their sandboxes from unused.
func (w *worker) runs(ctx context.Context, unused map[string]bool) (map[string][]*lifecycle.Run, error) {
	rt := w.agent.Runtime
	containers, err := rt.ListContainers(ctx, &cri.ContainerFilter{LabelSelector: w.selector()})
	if err != nil {
		return nil, err
	}
	runs := map[string][]*lifecycle.Run{}
	for _, listed := range containers {
		delete(unused, listed.PodSandboxId)
		c := w.state.Container(listed.Metadata.Name)
		if c == nil || c.Starting() {
			continue
		}
		if listed.State == cri.ContainerState_CONTAINER_CREATED {
			// An earlier agent did not get as far as starting it.
			if err := rt.RemoveContainer(ctx, listed.Id); err != nil {
				return nil, err
			}
			continue
		}
		response, err := rt.ContainerStatus(ctx, listed.Id, false)
		if err != nil {
			return nil, err
		}
		run := w.run(c, listed.PodSandboxId, response.Status)
		if w.agent.Shortfalls.explains(c.Current, run) {
			w.recorder(c.Spec.Name).warn("OneUserID", oneIDMessage)
		}
		runs[c.Spec.Name] = append(runs[c.Spec.Name], run)
	}
	return runs, nil
}

func (w *worker) run(c *lifecycle.Container, sandbox string, status *cri.ContainerStatus) *lifecycle.Run {
	streak, _ := strconv.Atoi(status.Annotations[podspec.StreakAnnotation]) // Without one, there is no back-off to keep.
	run := &lifecycle.Run{
		ID: status.Id, Sandbox: sandbox, Attempt: int32(status.Metadata.Attempt), Streak: streak,
		SpecImage: status.Annotations[podspec.ImageAnnotation],
		ImageName: status.Annotations[podspec.ImageNameAnnotation],
		ImageRef:  cmp.Or(status.ImageRef, status.ImageId),
		StartedAt: time.Unix(0, status.StartedAt),
	}
	if user := status.User.GetLinux(); user != nil {
		run.User = &v1.ContainerUser{Linux: &v1.LinuxContainerUser{UID: user.Uid, GID: user.Gid, SupplementalGroups: user.SupplementalGroups}}
	}
	if status.State == cri.ContainerState_CONTAINER_RUNNING {
		run.Unready = status.Reason == runtime.NotReady
		return run
	}
	run.Exited, run.FinishedAt = true, time.Unix(0, status.FinishedAt)
	run.ExitCode, run.Reason, run.Message = status.ExitCode, status.Reason, status.Message
	if last := w.agent.Files.TerminationMessage(w.state.Pod, c.Spec, status); last != "" && run.Message != "" {
		run.Message += ": " + last
	} else if last != "" {
		run.Message = last
	}
	return run
}
