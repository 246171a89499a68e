package action

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/storage"

	"github.com/coracle/coracle/internal/api/kinds/kind"
)

// namespaces are deleted in two steps. The first marks one Terminating; it
// goes once the namespace controller has emptied it and cleared spec.finalizers.
type namespaces struct {
	*kind.Store
	// DeleteCollection hides the store's method, which would skip the first step.
	DeleteCollection struct{}
}

func (n *namespaces) Delete(ctx context.Context, name string, admit rest.ValidateObjectFunc, options *metav1.DeleteOptions) (runtime.Object, bool, error) {
	namespace, err := get[*corev1.Namespace](ctx, n.Store, name)
	if err != nil {
		return nil, false, err
	}
	if namespace.DeletionTimestamp != nil && len(namespace.Spec.Finalizers) == 0 {
		return n.Store.Delete(ctx, name, admit, options)
	}
	marked, err := rewrite(ctx, n.Store.Store, name, (*storage.Preconditions)(options.Preconditions), options.DryRun, func(namespace *corev1.Namespace) error {
		if err := admit(ctx, namespace); err != nil || namespace.DeletionTimestamp != nil {
			return err
		}
		namespace.DeletionTimestamp, namespace.Status.Phase = new(metav1.Now()), corev1.NamespaceTerminating
		namespace.Finalizers = withPropagation(namespace.Finalizers, options.PropagationPolicy)
		return nil
	})
	if err == nil && n.AfterUpdate != nil {
		n.AfterUpdate(marked, &metav1.UpdateOptions{DryRun: options.DryRun})
	}
	return marked, false, err
}

// withPropagation puts the garbage collector's finalizer for a policy in place of any other of its.
func withPropagation(finalizers []string, policy *metav1.DeletionPropagation) []string {
	if policy == nil {
		return finalizers
	}
	finalizers = slices.DeleteFunc(finalizers, func(name string) bool {
		return name == metav1.FinalizerOrphanDependents || name == metav1.FinalizerDeleteDependents
	})
	switch *policy {
	case metav1.DeletePropagationOrphan:
		return append(finalizers, metav1.FinalizerOrphanDependents)
	case metav1.DeletePropagationForeground:
		return append(finalizers, metav1.FinalizerDeleteDependents)
	}
	return finalizers
}
