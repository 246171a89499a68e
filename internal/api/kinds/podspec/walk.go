package podspec

import (
	"fmt"
	"slices"
	"strings"

	"iter"
	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/internal/api/kinds/check"
	"github.com/coracle/coracle/internal/api/kinds/table"
)

// Place says which of a spec's lists a container is in, and where.
type Place struct {
	List  string
	Index int
}

// The lists of containers.
const (
	initList      = "initContainers"
	mainList      = "containers"
	ephemeralList = "ephemeralContainers"
)

// In is the container's place below the place of its spec.
func (p Place) In(spec check.At) check.At { return spec.Child(p.List).Index(p.Index) }

func (p Place) String() string { return fmt.Sprintf("%s[%d]", p.List, p.Index) }

// Containers yields the init, the ordinary and then the ephemeral containers.
func Containers(spec *corev1.PodSpec) iter.Seq2[Place, *corev1.Container] {
	return func(yield func(Place, *corev1.Container) bool) {
		for i := range spec.InitContainers {
			if !yield(Place{initList, i}, &spec.InitContainers[i]) {
				return
			}
		}
		for i := range spec.Containers {
			if !yield(Place{mainList, i}, &spec.Containers[i]) {
				return
			}
		}
		for i := range spec.EphemeralContainers {
			if !yield(Place{ephemeralList, i}, (*corev1.Container)(&spec.EphemeralContainers[i].EphemeralContainerCommon)) {
				return
			}
		}
	}
}

func hooks(c *corev1.Container) []*corev1.LifecycleHandler {
	if c.Lifecycle == nil {
		return nil
	}
	both := []*corev1.LifecycleHandler{c.Lifecycle.PostStart, c.Lifecycle.PreStop}
	return slices.DeleteFunc(both, func(h *corev1.LifecycleHandler) bool { return h == nil })
}

// Names is the Containers cell of a workload's table.
func Names(t *corev1.PodTemplateSpec) string {
	return strings.Join(table.Each(t.Spec.Containers, func(c corev1.Container) string { return c.Name }), ",")
}

// Images is the Images cell of a workload's table.
func Images(t *corev1.PodTemplateSpec) string {
	return strings.Join(table.Each(t.Spec.Containers, func(c corev1.Container) string { return c.Image }), ",")
}

// Columns ends a workload's columns with the wide ones that all workloads have.
func Columns(first ...table.Column) []table.Column {
	return append(first, table.Wide("Containers"), table.Wide("Images"), table.Wide("Selector"))
}
