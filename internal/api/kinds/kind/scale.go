package kind

import (
	"context"
	"fmt"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/registry/generic/registry"
	"k8s.io/apiserver/pkg/registry/rest"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/coracle/coracle/internal/api/kinds/table"
)

// Scale gives a kind the scale subresource. It returns the place of
// spec.replicas, the present count, and the pods' selector.
type Scale[T Object] func(T) (wanted *int32, present int32, selector *metav1.LabelSelector)

type scaleStore[T Object] struct {
	kind   *Of[T]
	parent *registry.Store
}

func (s *scaleStore[T]) New() runtime.Object { return &autoscalingv1.Scale{} }

// Destroy does nothing: the main resource owns the storage.
func (s *scaleStore[T]) Destroy() {}

func (s *scaleStore[T]) GroupVersionKind(schema.GroupVersion) schema.GroupVersionKind {
	return autoscalingv1.SchemeGroupVersion.WithKind("Scale")
}

func (s *scaleStore[T]) Get(ctx context.Context, name string, options *metav1.GetOptions) (runtime.Object, error) {
	obj, err := s.parent.Get(ctx, name, options)
	if err != nil {
		return nil, err
	}
	return s.scaleOf(obj)
}

func (s *scaleStore[T]) Update(ctx context.Context, name string, info rest.UpdatedObjectInfo, _ rest.ValidateObjectFunc,
	admit rest.ValidateObjectUpdateFunc, _ bool, options *metav1.UpdateOptions,
) (runtime.Object, bool, error) {
	admitAsScale := func(ctx context.Context, obj, old runtime.Object) error {
		scale, err := s.scaleOf(obj)
		if err != nil {
			return err
		}
		oldScale, err := s.scaleOf(old)
		if err != nil {
			return err
		}
		return admit(ctx, scale, oldScale)
	}
	obj, _, err := s.parent.Update(ctx, name, scaleUpdate[T]{info, s, name}, nil, admitAsScale, false, options)
	if err != nil {
		return nil, false, err
	}
	scale, err := s.scaleOf(obj)
	return scale, false, err
}

func (s *scaleStore[T]) ConvertToTable(ctx context.Context, obj, options runtime.Object) (*metav1.Table, error) {
	columns := []table.Column{table.Name, table.Integer("Desired"), table.Integer("Available"), table.Age}
	row := func(s *autoscalingv1.Scale) []any {
		return []any{s.Name, s.Spec.Replicas, s.Status.Replicas, s.CreationTimestamp}
	}
	return table.New(columns, row, nil).ConvertToTable(ctx, obj, options)
}

func (s *scaleStore[T]) scaleOf(object runtime.Object) (*autoscalingv1.Scale, error) {
	obj := object.(T)
	wanted, present, labelSelector := s.kind.Scale(obj)
	selector, err := metav1.LabelSelectorAsSelector(labelSelector)
	if err != nil {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("read the selector of %s: %v", obj.GetName(), err))
	}
	return &autoscalingv1.Scale{
		ObjectMeta: metav1.ObjectMeta{
			Name: obj.GetName(), Namespace: obj.GetNamespace(), UID: obj.GetUID(),
			ResourceVersion: obj.GetResourceVersion(), CreationTimestamp: obj.GetCreationTimestamp(),
		},
		Spec:   autoscalingv1.ScaleSpec{Replicas: *wanted},
		Status: autoscalingv1.ScaleStatus{Replicas: present, Selector: selector.String()},
	}, nil
}

// scaleUpdate turns a change to a Scale into a change to its parent, carrying field ownership both ways.
type scaleUpdate[T Object] struct {
	rest.UpdatedObjectInfo
	store *scaleStore[T]
	name  string
}

func (u scaleUpdate[T]) UpdatedObject(ctx context.Context, old runtime.Object) (runtime.Object, error) {
	k, obj := u.store.kind, old.DeepCopyObject().(T)
	if obj.GetResourceVersion() == "" {
		return nil, apierrors.NewNotFound(k.GroupResource(), u.name)
	}
	owners := managedfields.NewScaleHandler(obj.GetManagedFields(), k.Version,
		managedfields.ResourcePathMappings{k.Version.String(): fieldpath.MakePathOrDie("spec", "replicas")})
	scale, err := u.changedScale(ctx, obj, owners)
	if err != nil {
		return nil, err
	}
	entries, err := owners.ToParent(scale.ManagedFields)
	if err != nil {
		return nil, err
	}
	wanted, _, _ := k.Scale(obj)
	*wanted = scale.Spec.Replicas
	obj.SetResourceVersion(scale.ResourceVersion)
	obj.SetManagedFields(entries)
	return obj, nil
}

func (u scaleUpdate[T]) changedScale(ctx context.Context, obj T, owners *managedfields.ScaleHandler) (*autoscalingv1.Scale, error) {
	before, err := u.store.scaleOf(obj)
	if err != nil {
		return nil, err
	}
	if before.ManagedFields, err = owners.ToSubresource(); err != nil {
		return nil, err
	}
	changed, err := u.UpdatedObjectInfo.UpdatedObject(ctx, before)
	if err != nil {
		return nil, err
	}
	scale, ok := changed.(*autoscalingv1.Scale)
	if !ok {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("expected input object type to be Scale, but %T", changed))
	}
	errs := apivalidation.ValidateObjectMeta(&scale.ObjectMeta, true, apivalidation.NameIsDNSSubdomain, field.NewPath("metadata"))
	errs = append(errs, apivalidation.ValidateNonnegativeField(int64(scale.Spec.Replicas), field.NewPath("spec", "replicas"))...)
	if len(errs) > 0 {
		return nil, apierrors.NewInvalid(schema.GroupKind{Group: autoscalingv1.GroupName, Kind: "Scale"}, u.name, errs)
	}
	return scale, nil
}
