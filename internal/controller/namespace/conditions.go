// Package namespace empties a deleted namespace, and then lets it go.
package namespace

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Remains is what a pass over a namespace left behind.
type Remains struct {
	// Objects counts them by resource, and Finalizers by what holds them.
	Objects    map[schema.GroupResource]int
	Finalizers map[string]int
	// Discovery is set if some API groups did not answer, so that their objects are unknown.
	Discovery error
	// Failures are the resources that could not be listed or deleted.
	Failures []error
}

// None reports whether the namespace is known to be empty.
func (r Remains) None() bool {
	return len(r.Objects) == 0 && r.Discovery == nil && len(r.Failures) == 0
}

// Conditions returns a namespace's conditions after a pass, in upstream's words.
func Conditions(was []corev1.NamespaceCondition, r Remains, now time.Time) []corev1.NamespaceCondition {
	conditions := slices.Clone(was)
	for _, next := range r.conditions() {
		next.LastTransitionTime = metav1.NewTime(now)
		i := slices.IndexFunc(conditions, func(c corev1.NamespaceCondition) bool { return c.Type == next.Type })
		if i < 0 {
			conditions = append(conditions, next)
			continue
		}
		if conditions[i].Status == next.Status {
			next.LastTransitionTime = conditions[i].LastTransitionTime
		}
		conditions[i] = next
	}
	return conditions
}

func (r Remains) conditions() []corev1.NamespaceCondition {
	var discovery, failures, objects, finalizers []string
	if r.Discovery != nil {
		discovery = append(discovery, r.Discovery.Error())
	}
	for _, err := range r.Failures {
		failures = append(failures, err.Error())
	}
	for resource, n := range r.Objects {
		objects = append(objects, fmt.Sprintf("%s.%s has %d resource instances", resource.Resource, resource.Group, n))
	}
	for finalizer, n := range r.Finalizers {
		finalizers = append(finalizers, fmt.Sprintf("%s in %d resource instances", finalizer, n))
	}
	type words struct{ reason, message string }
	condition := func(kind corev1.NamespaceConditionType, well, ill words, troubles []string) corev1.NamespaceCondition {
		if len(troubles) == 0 {
			return corev1.NamespaceCondition{Type: kind, Status: corev1.ConditionFalse, Reason: well.reason, Message: well.message}
		}
		slices.Sort(troubles)
		return corev1.NamespaceCondition{Type: kind, Status: corev1.ConditionTrue, Reason: ill.reason, Message: ill.message + strings.Join(troubles, ", ")}
	}
	return []corev1.NamespaceCondition{
		condition(corev1.NamespaceDeletionDiscoveryFailure,
			words{"ResourcesDiscovered", "All resources successfully discovered"},
			words{"DiscoveryFailed", "Discovery failed for some groups: "}, discovery),
		condition(corev1.NamespaceDeletionGVParsingFailure,
			words{"ParsedGroupVersions", "All legacy kube types successfully parsed"}, words{}, nil),
		condition(corev1.NamespaceDeletionContentFailure,
			words{"ContentDeleted", "All content successfully deleted, may be waiting on finalization"},
			words{"ContentDeletionFailed", fmt.Sprintf("Failed to delete all resource types, %d remaining: ", len(failures))}, failures),
		condition(corev1.NamespaceContentRemaining,
			words{"ContentRemoved", "All content successfully removed"},
			words{"SomeResourcesRemain", "Some resources are remaining: "}, objects),
		condition(corev1.NamespaceFinalizersRemaining,
			words{"ContentHasNoFinalizers", "All content-preserving finalizers finished"},
			words{"SomeFinalizersRemain", "Some content in the namespace has finalizers remaining: "}, finalizers),
	}
}
