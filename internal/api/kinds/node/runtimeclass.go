// Package node declares the kinds of the node.k8s.io API group.
package node

import (
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"

	"github.com/coracle/coracle/internal/api/kinds/check"
	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/api/kinds/podspec"
	"github.com/coracle/coracle/internal/api/kinds/table"
)

// Kinds returns the group's kinds.
func Kinds() []kind.Kind {
	return []kind.Kind{&kind.Of[*nodev1.RuntimeClass]{
		Version:              nodev1.SchemeGroupVersion,
		Resource:             "runtimeclasses",
		ClusterScoped:        true,
		Validate:             validateRuntimeClass,
		ValidateUpdate:       func(at check.At, c, old *nodev1.RuntimeClass) { at.Child("handler").Immutable(c.Handler, old.Handler) },
		CreateOnUpdate:       true,
		NeedsResourceVersion: true,
		Columns:              []table.Column{table.Name, table.Text("Handler"), table.Age},
		Row:                  func(c *nodev1.RuntimeClass) []any { return []any{c.Name, c.Handler, c.CreationTimestamp} },
	}}
}

func validateRuntimeClass(at check.At, c *nodev1.RuntimeClass) {
	at.Child("handler").Is(c.Handler, check.Label)
	if c.Overhead != nil {
		podspec.ValidateOverhead(at.Child("overhead"), c.Overhead.PodFixed)
	}
	if c.Scheduling == nil {
		return
	}
	at.Child("scheduling", "nodeSelector").Labels(c.Scheduling.NodeSelector)
	at, seen := at.Child("scheduling", "tolerations"), check.Seen[corev1.Toleration]{}
	podspec.ValidateTolerations(at.Child("tolerations"), c.Scheduling.Tolerations)
	for i, t := range c.Scheduling.Tolerations {
		t.TolerationSeconds = nil
		seen.Unique(at.Index(i), t)
	}
}
