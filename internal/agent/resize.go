package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	v1 "k8s.io/api/core/v1"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/coracle/coracle/internal/agent/lifecycle"
	"github.com/coracle/coracle/internal/agent/podspec"
	"github.com/coracle/coracle/internal/scheduler/placement"
)

// requestResize grants the resources that the spec asks for, if the node has room.
func (w *worker) requestResize() {
	pod, node := w.state.Pod, w.agent.sized()
	rejection := w.agent.ledger.reserve(pod, func(others []placement.Footprint) *placement.Rejection {
		for _, r := range placement.Admit(node, others, &v1.Pod{Spec: pod.Spec}) {
			if r.Code == placement.Insufficient {
				return &r
			}
		}
		return nil
	}, w.poke)
	if rejection == nil {
		w.state.Grant()
		w.state.SourcesChanged()
		w.agent.ledger.retryResizes()
		w.resizing = true
		return
	}
	pending := lifecycle.PendingResize{Reason: v1.PodReasonDeferred, Message: shortage(rejection.Resource, rejection.Need, rejection.Used, rejection.Capacity)}
	if rejection.Need > rejection.Capacity {
		pending = lifecycle.PendingResize{
			Reason:  v1.PodReasonInfeasible,
			Message: fmt.Sprintf("Node didn't have enough capacity: %s, requested: %d, capacity: %d", rejection.Resource, rejection.Need, rejection.Capacity),
		}
	}
	if w.state.Pending == nil || w.state.Pending.Reason != pending.Reason || w.refusedGeneration != pod.Generation {
		w.recorder("").warn("Resize"+pending.Reason, "%s", pending.Message)
	}
	w.state.Pending, w.refusedGeneration = &pending, pod.Generation
}

// noteResized announces the end of a resize, whether in place or by restarts.
func (w *worker) noteResized() {
	if w.resizing && !w.state.Resizing() && !w.state.Starting() {
		w.resizing = false
		w.recorder("").note("ResizeCompleted", "Pod resize completed: %s", resizeSummary(w.state.Allocated()))
	}
}

// resizeSummary is the JSON that upstream's event ends with.
func resizeSummary(pod *v1.Pod) []byte {
	type entry struct {
		Name      string                  `json:"name"`
		Resources v1.ResourceRequirements `json:"resources"`
	}
	entries := func(containers []v1.Container) (all []entry) {
		for _, c := range containers {
			all = append(all, entry{c.Name, c.Resources})
		}
		return all
	}
	summary, _ := json.Marshal(struct { // These types always encode.
		InitContainers []entry `json:"initContainers,omitempty"`
		Containers     []entry `json:"containers"`
	}{entries(pod.Spec.InitContainers), entries(pod.Spec.Containers)})
	return summary
}

// resize changes cgroups in place. The pod's must never be smaller than a
// container's, so it grows before them and shrinks after them.
func (w *worker) resize(ctx context.Context, action lifecycle.Action) {
	fields, sandbox := w.fields(), w.state.Sandbox.ID
	before, after := podspec.PodResources(w.state.Applied()), podspec.PodResources(fields.Pod)
	changes := map[string]*cri.LinuxContainerResources{}
	for _, c := range w.state.Containers {
		if c.ResizesInPlace() {
			changes[c.Current.ID] = podspec.ContainerResources(fields.Pod, lifecycle.SpecIn(fields.Pod, c.Spec.Name), fields.Node)
		}
	}
	w.task(ctx, func(ctx context.Context) func() {
		err := w.agent.resizeSandbox(ctx, sandbox, podspec.Widest(before, after))
		for id, resources := range changes {
			err = errors.Join(err, w.agent.Runtime.UpdateContainerResources(ctx, id, &cri.ContainerResources{Linux: resources}))
		}
		if err == nil {
			err = w.agent.resizeSandbox(ctx, sandbox, after)
		}
		return w.finish(action, lifecycle.Result{Err: err, Pod: fields.Pod})
	})
}

func (a *Agent) resizeSandbox(ctx context.Context, id string, resources *cri.LinuxContainerResources) error {
	_, err := a.Runtime.UpdatePodSandboxResources(ctx, &cri.UpdatePodSandboxResourcesRequest{PodSandboxId: id, Resources: resources})
	return err
}
