// Package kind declares what one API kind is, and builds its storage from
// that declaration. The kinds themselves are in the sibling packages, one for
// each API group.
package kind

import (
	"context"
	"reflect"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/coracle/coracle/internal/api/kinds/check"
	"github.com/coracle/coracle/internal/api/kinds/table"
)

// Object is a pointer to one of k8s.io/api's top-level types.
type Object interface {
	runtime.Object
	metav1.Object
}

// Kind is a declaration with its type parameter hidden.
type Kind interface {
	// GroupVersionKind and GroupResource name the version that is stored.
	GroupVersionKind() schema.GroupVersionKind
	GroupResource() schema.GroupResource
	// Install adds the kind's defaults, conversions and field selectors to a scheme that has its types.
	Install(*runtime.Scheme) error
	// AddStores builds the kind's store and those of its subresources.
	AddStores(Stores, *runtime.Scheme, generic.RESTOptionsGetter) error
}

// Of declares a kind. Only Version and Resource are needed.
//
// A write passes through Default when it is decoded, then admission, Disabled,
// PrepareCreate or PrepareUpdate, the validation functions, and Warnings.
type Of[T Object] struct {
	Version       schema.GroupVersion
	Resource      string
	ClusterScoped bool
	ShortNames    []string
	Categories    []string

	// Default also runs on each read from disk, so it is repeatable and uses no clock.
	Default func(T)
	// Disabled lists fields of the Go type that Kubernetes 1.34 lacks or leaves
	// switched off, as JSON paths that pass through lists: "spec.containers.name".
	// A write drops them, with a warning. A path that ends in "!=VALUE" keeps that value.
	Disabled      []string
	PrepareCreate func(context.Context, T)
	PrepareUpdate func(obj, old T)
	// Generation returns the part whose change raises metadata.generation.
	// Without it the kind has no generation.
	Generation func(T) any

	// Name checks metadata.name. The default is a DNS subdomain.
	Name func(name string, prefix bool) []string
	// Validate runs on creation and update, before ValidateCreate or ValidateUpdate.
	Validate       func(check.At, T)
	ValidateCreate func(check.At, T)
	ValidateUpdate func(at check.At, obj, old T)
	// Warnings runs on creation, and on updates that raise the generation if the kind has one.
	Warnings func(T) []string
	// QuietUpdates keeps Warnings to creation.
	QuietUpdates bool

	// CreateOnUpdate lets a PUT create the object.
	CreateOnUpdate bool
	// NeedsResourceVersion refuses a PUT that carries none.
	NeedsResourceVersion bool

	// GracePeriod makes deletion graceful. It is given the period asked for, or nil.
	GracePeriod func(obj T, asked *int64) int64
	// Collection is what becomes of dependents when a deletion does not say. The default deletes them.
	Collection rest.GarbageCollectionPolicy
	// OrphanWarning is given to a deletion that does not say.
	OrphanWarning string
	// Permanent says why the named object may not be deleted, if it may not.
	Permanent func(name string) error
	// Held keeps a deleted object stored after its last metadata finalizer is gone.
	Held func(T) bool
	// ReturnDeleted answers a deletion with the object instead of a Status.
	ReturnDeleted bool
	// Lifetime removes an object that long after its last write.
	Lifetime time.Duration

	// Columns and Row make the table. Without them it shows the name and creation time.
	Columns       []table.Column
	Row           func(T) []any
	RowConditions func(T) []metav1.TableRowCondition

	// Fields are the field selectors besides metadata.name and metadata.namespace.
	Fields map[string]func(T) string
	// IndexedField is the one of Fields by which the watch cache routes events and lists.
	IndexedField string

	Status       *Status[T]
	Scale        Scale[T]
	Subresources []Subresource[T]
	// Alias serves the same objects in a second version or group.
	Alias *Alias[T]
}

// Status gives a kind the status subresource, which alone can write the Status field.
type Status[T Object] struct {
	// SetOnCreate keeps the status that a new object arrives with.
	SetOnCreate bool
	// Prepare runs once the spec has been restored from the old object.
	Prepare  func(obj, old T)
	Validate func(at check.At, obj, old T)
}

// Subresource is a view of the whole object through which only a part can be changed.
type Subresource[T Object] struct {
	Name string
	// Prepare undoes the changes that this subresource may not make.
	Prepare  func(obj, old T)
	Validate func(at check.At, obj, old T)
	// Ignores names the top-level fields that Prepare restores, which server-side apply must not claim.
	Ignores []string
	// UpdateOnly leaves out get and patch.
	UpdateOnly bool
}

// Alias is a second wire format for a kind.
type Alias[T Object] struct {
	Version schema.GroupVersion
	// Install adds conversions to and from T, and defaults; see Convert.
	Install func(*runtime.Scheme) error
	// Fields maps the alias's field selectors to the kind's.
	Fields map[string]string
	// Validate, if set, stands in for the kind's on writes in this format. The other two add to the kind's.
	Validate       func(check.At, T)
	ValidateCreate func(check.At, T)
	ValidateUpdate func(at check.At, obj, old T)
}

// Spec is the usual value of Generation.
func Spec[T Object](obj T) any { return part(obj, "Spec").Addr().Interface() }

// GroupVersionKind implements Kind.
func (k *Of[T]) GroupVersionKind() schema.GroupVersionKind {
	return k.Version.WithKind(reflect.TypeFor[T]().Elem().Name())
}

// GroupResource implements Kind.
func (k *Of[T]) GroupResource() schema.GroupResource {
	return k.Version.WithResource(k.Resource).GroupResource()
}

func newObject[T Object]() T {
	return reflect.New(reflect.TypeFor[T]().Elem()).Interface().(T)
}

func part(obj Object, name string) reflect.Value {
	return reflect.ValueOf(obj).Elem().FieldByName(name)
}
