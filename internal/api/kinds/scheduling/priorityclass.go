// Package scheduling declares the kinds of the scheduling.k8s.io API group.
package scheduling

import (
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"

	"github.com/coracle/coracle/internal/api/kinds/check"
	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/api/kinds/table"
)

// Kinds returns the group's kinds.
func Kinds() []kind.Kind {
	return []kind.Kind{&kind.Of[*schedulingv1.PriorityClass]{
		Version:       schedulingv1.SchemeGroupVersion,
		Resource:      "priorityclasses",
		ClusterScoped: true,
		ShortNames:    []string{"pc"},
		Default: func(c *schedulingv1.PriorityClass) {
			kind.FillPointer(&c.PreemptionPolicy, corev1.PreemptLowerPriority)
		},
		Generation: func(c *schedulingv1.PriorityClass) any { return c.Value },
		Validate:   validatePriorityClass,
		ValidateUpdate: func(at check.At, c, old *schedulingv1.PriorityClass) {
			at.Child("value").Frozen(c.Value, old.Value, "may not be changed in an update.")
			at.Child("preemptionPolicy").Immutable(c.PreemptionPolicy, old.PreemptionPolicy)
		},
		Permanent: func(name string) error {
			if _, system := systemPriority(name); system {
				return errors.New("this is a system priority class and cannot be deleted")
			}
			return nil
		},
		Columns: []table.Column{table.Name, table.Integer("Value"), table.Boolean("Global-Default"), table.Age, table.Text("PreemptionPolicy")},
		Row: func(c *schedulingv1.PriorityClass) []any {
			return []any{c.Name, c.Value, c.GlobalDefault, c.CreationTimestamp, *c.PreemptionPolicy}
		},
	}}
}

const highestUserPriority = 1_000_000_000

func systemPriority(name string) (int32, bool) {
	value, ok := map[string]int32{"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}[name]
	return value, ok
}

func validatePriorityClass(at check.At, c *schedulingv1.PriorityClass) {
	reserved := func(format string, args ...any) {
		at.Child("metadata", "name").Forbidden("priority class names with 'system-' prefix are reserved for system use only. error: " +
			fmt.Sprintf(format, args...))
	}
	switch value, known := systemPriority(c.Name); {
	case known && c.Value != value:
		reserved("value of %v PriorityClass must be %v", c.Name, value)
	case known && c.GlobalDefault:
		reserved("globalDefault of %v PriorityClass must be false", c.Name)
	case known:
	case strings.HasPrefix(c.Name, "system-"):
		reserved("%v is not a known system priority class", c.Name)
	case c.Value > highestUserPriority:
		at.Child("value").Forbidden(fmt.Sprintf("maximum allowed value of a user defined priority is %d", highestUserPriority))
	}
	check.NeedsOneOf(at.Child("preemptionPolicy"), *c.PreemptionPolicy, corev1.PreemptLowerPriority, corev1.PreemptNever)
}
