package lifecycle

import (
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

func sameResources(a, b v1.ResourceRequirements) bool {
	return maps.EqualFunc(a.Requests, b.Requests, resource.Quantity.Equal) && maps.EqualFunc(a.Limits, b.Limits, resource.Quantity.Equal)
}

// WantsResize says that the spec asks for other resources than the node has granted.
func (s *State) WantsResize() bool {
	return slices.ContainsFunc(s.Containers, func(c *Container) bool { return !sameResources(c.Spec.Resources, c.Allocated) })
}

// Allocated is the pod with the resources that the node has granted.
func (s *State) Allocated() *v1.Pod {
	if !s.WantsResize() {
		return s.Pod
	}
	return s.podWith(func(c *Container) v1.ResourceRequirements { return c.Allocated })
}

// Applied is the pod with the resources that its containers have.
func (s *State) Applied() *v1.Pod {
	return s.podWith(func(c *Container) v1.ResourceRequirements { return c.Applied })
}

func (s *State) podWith(resources func(*Container) v1.ResourceRequirements) *v1.Pod {
	pod := s.Pod.DeepCopy()
	for _, c := range s.Containers {
		SpecIn(pod, c.Spec.Name).Resources = resources(c)
	}
	return pod
}

// Grant allocates the resources that the spec asks for.
func (s *State) Grant() {
	s.Pending, s.resizeError = nil, ""
	s.resize = job{busy: s.resize.busy}
	for _, c := range s.Containers {
		c.Allocated = c.Spec.Resources
	}
}

// Resizing says that a running container does not have its allocated resources yet.
func (s *State) Resizing() bool {
	return slices.ContainsFunc(s.Containers, func(c *Container) bool { return c.Running() && c.Resized() })
}

// Resized says that the container's allocated resources are not those of its latest run.
func (c *Container) Resized() bool { return !sameResources(c.Allocated, c.Applied) }

func (s *State) needsResize() bool {
	return slices.ContainsFunc(s.Containers, (*Container).ResizesInPlace)
}

// ResizesInPlace says that a Resize has to change this container's cgroup.
func (c *Container) ResizesInPlace() bool {
	return c.Running() && c.Resized() && !c.resizeNeedsRestart()
}

func (c *Container) resizeNeedsRestart() bool {
	return slices.ContainsFunc(c.Spec.ResizePolicy, func(policy v1.ContainerResizePolicy) bool {
		name := policy.ResourceName
		return policy.RestartPolicy == v1.RestartContainer &&
			(!c.Allocated.Requests[name].Equal(c.Applied.Requests[name]) || !c.Allocated.Limits[name].Equal(c.Applied.Limits[name]))
	})
}
