package inventory

import (
	"context"
	"maps"
	"slices"

	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
	"k8s.io/kubelet/pkg/types"
)

// Sandboxes returns the sandboxes that match a filter, which may be nil.
func (inv *Inventory[S, C]) Sandboxes(filter *cri.PodSandboxFilter) []*Sandbox[S] {
	inv.mu.RLock()
	defer inv.mu.RUnlock()
	var all []*Sandbox[S]
	if uid, ok := filter.GetLabelSelector()[types.KubernetesPodUIDLabel]; !ok {
		all = slices.Collect(maps.Values(inv.sandboxes))
	} else if p := inv.pods[uid]; p != nil {
		all = slices.Clone(p.sandboxes)
	}
	return slices.DeleteFunc(all, func(s *Sandbox[S]) bool {
		status := s.Status()
		return differs(filter.GetId(), s.ID) || !hasLabels(status.Labels, filter.GetLabelSelector()) ||
			filter.GetState() != nil && filter.GetState().State != status.State
	})
}

// ReadySandboxes returns the sandboxes that have statistics.
func (inv *Inventory[S, C]) ReadySandboxes(filter *cri.PodSandboxStatsFilter) []*Sandbox[S] {
	return inv.Sandboxes(&cri.PodSandboxFilter{
		Id: filter.GetId(), LabelSelector: filter.GetLabelSelector(),
		State: &cri.PodSandboxStateValue{State: cri.PodSandboxState_SANDBOX_READY},
	})
}

// OfPod returns a pod's sandboxes.
func (inv *Inventory[S, C]) OfPod(uid string) []*Sandbox[S] {
	inv.mu.RLock()
	defer inv.mu.RUnlock()
	if p := inv.pods[uid]; p != nil {
		return slices.Clone(p.sandboxes)
	}
	return nil
}

// ContainersOf returns a sandbox's containers.
func (inv *Inventory[S, C]) ContainersOf(s *Sandbox[S]) []*Container[C] {
	return inv.matchingContainers(&cri.ContainerFilter{PodSandboxId: s.ID})
}

func (inv *Inventory[S, C]) matchingContainers(filter *cri.ContainerFilter) []*Container[C] {
	inv.mu.RLock()
	defer inv.mu.RUnlock()
	uid, indexed := filter.GetLabelSelector()[types.KubernetesPodUIDLabel]
	if s := inv.sandboxes[filter.GetPodSandboxId()]; s != nil {
		uid, indexed = s.PodUID, true
	}
	var all []*Container[C]
	if !indexed {
		all = slices.Collect(maps.Values(inv.containers))
	} else if p := inv.pods[uid]; p != nil {
		all = slices.Clone(p.containers)
	}
	return slices.DeleteFunc(all, func(c *Container[C]) bool {
		status := c.Status()
		return differs(filter.GetId(), c.ID) || differs(filter.GetPodSandboxId(), c.SandboxID) ||
			!hasLabels(status.Labels, filter.GetLabelSelector()) ||
			filter.GetState() != nil && filter.GetState().State != status.State
	})
}

func differs(wanted, id string) bool { return wanted != "" && wanted != id }

func hasLabels(labels, wanted map[string]string) bool {
	for key, value := range wanted {
		if got, ok := labels[key]; !ok || got != value {
			return false
		}
	}
	return true
}

// ListPodSandbox implements runtime.Runtime.
func (inv *Inventory[S, C]) ListPodSandbox(_ context.Context, filter *cri.PodSandboxFilter) (list []*cri.PodSandbox, _ error) {
	for _, sandbox := range inv.Sandboxes(filter) {
		s := sandbox.Status()
		list = append(list, &cri.PodSandbox{
			Id: s.Id, Metadata: s.Metadata, State: s.State, CreatedAt: s.CreatedAt, Labels: s.Labels, Annotations: s.Annotations,
		})
	}
	return list, nil
}

// ListContainers implements runtime.Runtime.
func (inv *Inventory[S, C]) ListContainers(_ context.Context, filter *cri.ContainerFilter) (list []*cri.Container, _ error) {
	for _, container := range inv.matchingContainers(filter) {
		s := container.Status()
		list = append(list, &cri.Container{
			Id: s.Id, PodSandboxId: container.SandboxID, Metadata: s.Metadata, State: s.State, CreatedAt: s.CreatedAt,
			Image: s.Image, ImageRef: s.ImageRef, ImageId: s.ImageId, Labels: s.Labels, Annotations: s.Annotations,
		})
	}
	return list, nil
}

// PodSandboxStatus implements runtime.Runtime.
func (inv *Inventory[S, C]) PodSandboxStatus(_ context.Context, id string, _ bool) (*cri.PodSandboxStatusResponse, error) {
	s, err := inv.Sandbox(id)
	if err != nil {
		return nil, err
	}
	return &cri.PodSandboxStatusResponse{Status: s.Status()}, nil
}

// ContainerStatus implements runtime.Runtime.
func (inv *Inventory[S, C]) ContainerStatus(_ context.Context, id string, _ bool) (*cri.ContainerStatusResponse, error) {
	c, err := inv.Container(id)
	if err != nil {
		return nil, err
	}
	return &cri.ContainerStatusResponse{Status: c.Status()}, nil
}
