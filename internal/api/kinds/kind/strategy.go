package kind

import (
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/storage/names"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/coracle/coracle/internal/api/kinds/check"
)

// strategy presents a declaration to the generic registry.
type strategy[T Object] struct {
	runtime.ObjectTyper
	names.NameGenerator
	kind     *Of[T]
	disabled *fieldTree
	// alias is set when the strategy serves the kind's second format.
	alias *Alias[T]
}

func (s strategy[T]) NamespaceScoped() bool                    { return !s.kind.ClusterScoped }
func (s strategy[T]) Canonicalize(runtime.Object)              {}
func (s strategy[T]) AllowCreateOnUpdate(context.Context) bool { return s.kind.CreateOnUpdate }

func (s strategy[T]) AllowUnconditionalUpdate(context.Context) bool {
	return !s.kind.NeedsResourceVersion
}

func (s strategy[T]) PrepareForCreate(ctx context.Context, object runtime.Object) {
	k, obj := s.kind, object.(T)
	if k.Status != nil && !k.Status.SetOnCreate {
		part(obj, "Status").SetZero()
	}
	s.disabled.drop(ctx, obj)
	if k.Generation != nil {
		obj.SetGeneration(1)
	}
	if k.PrepareCreate != nil {
		k.PrepareCreate(ctx, obj)
	}
}

func (s strategy[T]) PrepareForUpdate(ctx context.Context, object, oldObject runtime.Object) {
	k, obj, old := s.kind, object.(T), oldObject.(T)
	if k.Status != nil {
		part(obj, "Status").Set(part(old, "Status"))
	}
	s.disabled.drop(ctx, obj)
	if k.PrepareUpdate != nil {
		k.PrepareUpdate(obj, old)
	}
	s.advanceGeneration(obj, old)
}

func (s strategy[T]) advanceGeneration(obj, old T) {
	if of := s.kind.Generation; of != nil && !equality.Semantic.DeepEqual(of(obj), of(old)) {
		obj.SetGeneration(old.GetGeneration() + 1)
	}
}

func (s strategy[T]) Validate(_ context.Context, object runtime.Object) field.ErrorList {
	k, obj := s.kind, object.(T)
	name := k.Name
	if name == nil {
		name = apivalidation.NameIsDNSSubdomain
	}
	return check.Run(func(at check.At) {
		at.Add(apivalidation.ValidateObjectMetaAccessor(obj, !k.ClusterScoped, name, field.NewPath("metadata")))
		s.validateAlways(at, obj)
		if k.ValidateCreate != nil {
			k.ValidateCreate(at, obj)
		}
		if s.alias != nil && s.alias.ValidateCreate != nil {
			s.alias.ValidateCreate(at, obj)
		}
	})
}

func (s strategy[T]) ValidateUpdate(_ context.Context, object, oldObject runtime.Object) field.ErrorList {
	obj, old := object.(T), oldObject.(T)
	return check.Run(func(at check.At) {
		s.validateAlways(at, obj)
		if s.kind.ValidateUpdate != nil {
			s.kind.ValidateUpdate(at, obj, old)
		}
		if s.alias != nil && s.alias.ValidateUpdate != nil {
			s.alias.ValidateUpdate(at, obj, old)
		}
	})
}

func (s strategy[T]) validateAlways(at check.At, obj T) {
	for i, name := range obj.GetFinalizers() {
		at.Child("metadata", "finalizers").Index(i).QualifiedFinalizer(name)
	}
	if s.alias != nil && s.alias.Validate != nil {
		s.alias.Validate(at, obj)
	} else if s.kind.Validate != nil {
		s.kind.Validate(at, obj)
	}
}

func (s strategy[T]) WarningsOnCreate(_ context.Context, obj runtime.Object) []string {
	if s.kind.Warnings == nil {
		return nil
	}
	return s.kind.Warnings(obj.(T))
}

func (s strategy[T]) WarningsOnUpdate(ctx context.Context, obj, old runtime.Object) []string {
	if s.kind.QuietUpdates || s.kind.Generation != nil && obj.(T).GetGeneration() == old.(T).GetGeneration() {
		return nil
	}
	return s.WarningsOnCreate(ctx, obj)
}

func (s strategy[T]) DefaultGarbageCollectionPolicy(context.Context) rest.GarbageCollectionPolicy {
	if s.kind.Collection == "" {
		return rest.DeleteDependents
	}
	return s.kind.Collection
}

func (s strategy[T]) GetResetFields() map[fieldpath.APIVersion]*fieldpath.Set {
	if s.kind.Status == nil {
		return nil
	}
	return s.ignoring("status")
}

func (s strategy[T]) ignoring(fields ...string) map[fieldpath.APIVersion]*fieldpath.Set {
	set := fieldpath.NewSet()
	for _, name := range fields {
		set.Insert(fieldpath.MakePathOrDie(name))
	}
	byVersion := map[fieldpath.APIVersion]*fieldpath.Set{fieldpath.APIVersion(s.kind.Version.String()): set}
	if alias := s.kind.Alias; alias != nil {
		byVersion[fieldpath.APIVersion(alias.Version.String())] = set
	}
	return byVersion
}

// gracefulStrategy is apart from strategy because the registry asks for the method, not for its answer.
type gracefulStrategy[T Object] struct{ strategy[T] }

func (s gracefulStrategy[T]) CheckGracefulDelete(_ context.Context, obj runtime.Object, options *metav1.DeleteOptions) bool {
	if options == nil {
		return false
	}
	options.GracePeriodSeconds = new(s.kind.GracePeriod(obj.(T), options.GracePeriodSeconds))
	return true
}

// partStrategy updates an object through one of its subresources.
type partStrategy[T Object] struct {
	strategy[T]
	part Subresource[T]
}

func (s partStrategy[T]) AllowCreateOnUpdate(context.Context) bool { return false }

func (s partStrategy[T]) PrepareForUpdate(ctx context.Context, obj, old runtime.Object) {
	s.part.Prepare(obj.(T), old.(T))
	s.disabled.drop(ctx, obj.(T))
	if s.part.Name != statusName {
		s.advanceGeneration(obj.(T), old.(T))
	}
}

func (s partStrategy[T]) ValidateUpdate(_ context.Context, obj, old runtime.Object) field.ErrorList {
	if s.part.Validate == nil {
		return nil
	}
	return check.Run(func(at check.At) { s.part.Validate(at, obj.(T), old.(T)) })
}

func (s partStrategy[T]) WarningsOnUpdate(context.Context, runtime.Object, runtime.Object) []string {
	return nil
}

func (s partStrategy[T]) GetResetFields() map[fieldpath.APIVersion]*fieldpath.Set {
	return s.ignoring(s.part.Ignores...)
}

const statusName = "status"

func (s *Status[T]) subresource() Subresource[T] {
	return Subresource[T]{
		Name:     statusName,
		Validate: s.Validate,
		Ignores:  []string{"spec"},
		Prepare: func(obj, old T) {
			part(obj, "Spec").Set(part(old, "Spec"))
			if s.Prepare != nil {
				s.Prepare(obj, old)
			}
		},
	}
}

// KeepMetadata is a Status.Prepare for kinds whose status subresource cannot change metadata.
func KeepMetadata[T Object](obj, old T) { metav1.ResetObjectMetaForStatus(obj, old) }

func (k *Of[T]) singular() string { return strings.ToLower(k.GroupVersionKind().Kind) }
