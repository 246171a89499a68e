package kind

import (
	"context"
	"fmt"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/registry/generic/registry"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/storage/names"
	"k8s.io/apiserver/pkg/warning"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/coracle/coracle/internal/api/kinds/table"
)

// Stores holds what each version serves, by path: "pods", "pods/status".
// The inner maps fit APIGroupInfo.VersionedResourcesStorageMap.
type Stores map[schema.GroupVersion]map[string]rest.Storage

// Add serves a storage at a path, in place of any that was there.
func (s Stores) Add(version schema.GroupVersion, path string, storage rest.Storage) {
	if s[version] == nil {
		s[version] = map[string]rest.Storage{}
	}
	s[version][path] = storage
}

// Store is a kind's main resource. Hooks set on it later, such as
// BeginUpdate, also apply to its scale, but not to its other subresources.
type Store struct {
	*registry.Store
	shortNames, categories []string
	orphanWarning          string
	permanent              func(name string) error
}

// ShortNames implements rest.ShortNamesProvider.
func (s *Store) ShortNames() []string { return s.shortNames }

// Categories implements rest.CategoriesProvider.
func (s *Store) Categories() []string { return s.categories }

// Delete implements rest.GracefulDeleter.
func (s *Store) Delete(ctx context.Context, name string, admit rest.ValidateObjectFunc, options *metav1.DeleteOptions) (runtime.Object, bool, error) {
	if s.permanent != nil {
		if err := s.permanent(name); err != nil {
			return nil, false, apierrors.NewForbidden(s.DefaultQualifiedResource, name, err)
		}
	}
	if s.orphanWarning != "" && options != nil && options.PropagationPolicy == nil {
		warning.AddWarning(ctx, "", s.orphanWarning)
	}
	return s.Store.Delete(ctx, name, admit, options)
}

// AddStores implements Kind.
func (k *Of[T]) AddStores(stores Stores, scheme *runtime.Scheme, options generic.RESTOptionsGetter) error {
	disabled, err := newFieldTree(reflect.TypeFor[T](), k.Disabled)
	if err != nil {
		return err
	}
	rules := strategy[T]{ObjectTyper: scheme, NameGenerator: names.SimpleNameGenerator, kind: k, disabled: disabled}
	store := k.newRegistry(scheme, rules)
	if err := store.CompleteWithOptions(k.storeOptions(options)); err != nil {
		return fmt.Errorf("open the store of %s: %w", k.GroupResource(), err)
	}
	k.serve(stores, k.Version, store, rules)
	if k.Alias != nil {
		rules.alias = k.Alias
		shared := *store
		shared.CreateStrategy, shared.UpdateStrategy, shared.DestroyFunc = rules, rules, nil
		k.serve(stores, k.Alias.Version, &shared, rules)
	}
	return nil
}

func (k *Of[T]) newRegistry(scheme *runtime.Scheme, rules strategy[T]) *registry.Store {
	list := scheme.KnownTypes(k.Version)[k.GroupVersionKind().Kind+"List"]
	store := &registry.Store{
		NewFunc:                   func() runtime.Object { return newObject[T]() },
		NewListFunc:               func() runtime.Object { return reflect.New(list).Interface().(runtime.Object) },
		DefaultQualifiedResource:  k.GroupResource(),
		SingularQualifiedResource: k.Version.WithResource(k.singular()).GroupResource(),
		PredicateFunc:             k.predicate,
		CreateStrategy:            rules,
		UpdateStrategy:            rules,
		DeleteStrategy:            rules,
		ResetFieldsStrategy:       rules,
		ReturnDeletedObject:       k.ReturnDeleted,
		TableConvertor:            rest.NewDefaultTableConvertor(k.GroupResource()),
	}
	if k.Row != nil {
		store.TableConvertor = table.New(k.Columns, k.Row, k.RowConditions)
	}
	if k.GracePeriod != nil {
		store.DeleteStrategy = gracefulStrategy[T]{rules}
	}
	if k.Held != nil {
		store.ShouldDeleteDuringUpdate = func(_ context.Context, _ string, obj, _ runtime.Object) bool { return !k.Held(obj.(T)) }
	}
	if k.Lifetime > 0 {
		store.TTLFunc = func(runtime.Object, uint64, bool) (uint64, error) { return uint64(k.Lifetime.Seconds()), nil }
	}
	return store
}

func (k *Of[T]) serve(stores Stores, version schema.GroupVersion, store *registry.Store, rules strategy[T]) {
	stores.Add(version, k.Resource, &Store{
		Store: store, shortNames: k.ShortNames, categories: k.Categories, orphanWarning: k.OrphanWarning, permanent: k.Permanent,
	})
	addPart := func(part Subresource[T]) {
		view, rules := *store, partStrategy[T]{strategy: rules, part: part}
		view.UpdateStrategy, view.ResetFieldsStrategy = rules, rules
		var served rest.Storage = &partStore{partUpdater{&view}}
		if part.UpdateOnly {
			served = &partUpdater{&view}
		}
		stores.Add(version, k.Resource+"/"+part.Name, served)
	}
	for _, part := range k.Subresources {
		addPart(part)
	}
	if k.Status != nil {
		addPart(k.Status.subresource())
	}
	if k.Scale != nil {
		stores.Add(version, k.Resource+"/scale", &scaleStore[T]{kind: k, parent: store})
	}
}

// partStore serves get, update and patch for a subresource.
type partStore struct{ partUpdater }

// partUpdater serves update alone.
type partUpdater struct{ store *registry.Store }

func (p *partUpdater) New() runtime.Object { return p.store.New() }

// Destroy does nothing: the main resource owns the storage.
func (p *partUpdater) Destroy() {}

func (p *partStore) Get(ctx context.Context, name string, options *metav1.GetOptions) (runtime.Object, error) {
	return p.store.Get(ctx, name, options)
}

func (p *partUpdater) Update(ctx context.Context, name string, info rest.UpdatedObjectInfo, admitCreate rest.ValidateObjectFunc,
	admitUpdate rest.ValidateObjectUpdateFunc, _ bool, options *metav1.UpdateOptions,
) (runtime.Object, bool, error) {
	return p.store.Update(ctx, name, info, admitCreate, admitUpdate, false, options)
}

func (p *partUpdater) GetResetFields() map[fieldpath.APIVersion]*fieldpath.Set {
	return p.store.GetResetFields()
}

func (p *partStore) ConvertToTable(ctx context.Context, obj, options runtime.Object) (*metav1.Table, error) {
	return p.store.ConvertToTable(ctx, obj, options)
}
