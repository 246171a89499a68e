package action

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/registry/generic/registry"
	"k8s.io/apiserver/pkg/storage"
	storageerrors "k8s.io/apiserver/pkg/storage/errors"
	"k8s.io/apiserver/pkg/util/dryrun"

	"github.com/coracle/coracle/internal/podstatus"
)

// binder writes spec.nodeName, which no update may change.
type binder struct{ pods *registry.Store }

func (b binder) bind(ctx context.Context, binding *corev1.Binding, options *metav1.CreateOptions) (runtime.Object, error) {
	if errs := validateBinding(binding); len(errs) > 0 {
		return nil, apierrors.NewInvalid(schema.GroupKind{Kind: "Binding"}, binding.Name, errs)
	}
	preconditions := &storage.Preconditions{}
	if binding.UID != "" {
		preconditions.UID = &binding.UID
	}
	if binding.ResourceVersion != "" {
		preconditions.ResourceVersion = &binding.ResourceVersion
	}
	_, err := rewrite(ctx, b.pods, binding.Name, preconditions, options.DryRun, func(pod *corev1.Pod) error {
		if err := assign(pod, binding); err != nil {
			return apierrors.NewConflict(corev1.Resource("pods/binding"), pod.Name, err)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return success(), nil
}

func validateBinding(binding *corev1.Binding) field.ErrorList {
	target := field.NewPath("target")
	errs := apivalidation.ValidateAnnotations(binding.Annotations, field.NewPath("metadata", "annotations"))
	if kind := binding.Target.Kind; kind != "" && kind != "Node" {
		errs = append(errs, field.NotSupported(target.Child("kind"), kind, []string{"Node", "<empty>"}))
	}
	if binding.Target.Name == "" {
		errs = append(errs, field.Required(target.Child("name"), ""))
	}
	return errs
}

func assign(pod *corev1.Pod, binding *corev1.Binding) error {
	switch {
	case pod.DeletionTimestamp != nil:
		return fmt.Errorf("pod %s is being deleted, cannot be assigned to a host", pod.Name)
	case pod.Spec.NodeName != "":
		return fmt.Errorf("pod %s is already assigned to node %q", pod.Name, pod.Spec.NodeName)
	case len(pod.Spec.SchedulingGates) > 0:
		return fmt.Errorf("pod %s has non-empty .spec.schedulingGates", pod.Name)
	}
	pod.Spec.NodeName, pod.Status.NominatedNodeName = binding.Target.Name, ""
	if len(binding.Annotations) > 0 {
		pod.Annotations = labels.Merge(pod.Annotations, binding.Annotations)
	}
	podstatus.SetCondition(&pod.Status, corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionTrue}, time.Now())
	return nil
}

// rewrite changes a stored object without its kind's update rules.
func rewrite[T runtime.Object](ctx context.Context, store *registry.Store, name string, preconditions *storage.Preconditions,
	dryRun []string, change func(T) error,
) (runtime.Object, error) {
	key, err := store.KeyFunc(ctx, name)
	if err != nil {
		return nil, err
	}
	result := store.NewFunc()
	err = store.Storage.GuaranteedUpdate(ctx, key, result, false, preconditions, storage.SimpleUpdate(func(obj runtime.Object) (runtime.Object, error) {
		return obj, change(obj.(T))
	}), dryrun.IsDryRun(dryRun), nil)
	if err != nil {
		return nil, storageerrors.InterpretUpdateError(err, store.DefaultQualifiedResource, name)
	}
	return result, nil
}
