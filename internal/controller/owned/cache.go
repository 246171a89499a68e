package owned

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/coracle/coracle/internal/controller"
)

// Object is a pointer to an API object.
type Object interface {
	comparable
	metav1.Object
	runtime.Object
}

// Client is the part of a typed client that writes children.
type Client[T any] interface {
	Get(ctx context.Context, name string, opts metav1.GetOptions) (T, error)
	Create(ctx context.Context, obj T, opts metav1.CreateOptions) (T, error)
	Update(ctx context.Context, obj T, opts metav1.UpdateOptions) (T, error)
	Patch(ctx context.Context, name string, pt types.PatchType, data []byte, opts metav1.PatchOptions, subresources ...string) (T, error)
	Delete(ctx context.Context, name string, opts metav1.DeleteOptions) error
}

// StatusClient is the part of a typed client that writes owners.
type StatusClient[T any] interface {
	Client[T]
	UpdateStatus(ctx context.Context, obj T, opts metav1.UpdateOptions) (T, error)
}

// ownerIndex files an object under the UID of each of its owners and, if none
// of them controls it, under its namespace's orphans.
const ownerIndex = "owner"

func orphansOf(namespace string) string { return "orphans/" + namespace }

func ownerIndexValues(item any) ([]string, error) {
	obj, ok := item.(metav1.Object)
	if !ok {
		return nil, fmt.Errorf("index %T by owner: it has no metadata", item)
	}
	var values []string
	for _, ref := range obj.GetOwnerReferences() {
		values = append(values, string(ref.UID))
	}
	if metav1.GetControllerOfNoCopy(obj) == nil {
		values = append(values, orphansOf(obj.GetNamespace()))
	}
	return values, nil
}

// Index lets Dependents and ControlledBy search an informer. It may be called again for the same one.
func Index(informer cache.SharedIndexInformer) error {
	if _, done := informer.GetIndexer().GetIndexers()[ownerIndex]; done {
		return nil
	}
	return informer.AddIndexers(cache.Indexers{ownerIndex: ownerIndexValues})
}

// Dependents returns the cached objects that name owner in any owner reference.
func Dependents[T metav1.Object](informer cache.SharedIndexInformer, owner types.UID) []T {
	return controller.ByIndex[T](informer, ownerIndex, string(owner))
}

// ControlledBy returns the cached objects that owner controls.
func ControlledBy[T metav1.Object](informer cache.SharedIndexInformer, owner metav1.Object) []T {
	all := Dependents[T](informer, owner.GetUID())
	controlled := all[:0]
	for _, obj := range all {
		if obj.GetNamespace() == owner.GetNamespace() && metav1.IsControlledBy(obj, owner) {
			controlled = append(controlled, obj)
		}
	}
	return controlled
}

// Cached returns an object from an informer's cache.
func Cached[T any](informer cache.SharedIndexInformer, key controller.Key) (obj T, found bool) {
	item, found, err := informer.GetStore().GetByKey(key.String())
	if err != nil || !found {
		return obj, false
	}
	return item.(T), true
}

// Selector converts a workload's selector. One that is empty or malformed, which validation refuses, picks nothing.
func Selector(selector *metav1.LabelSelector) labels.Selector {
	converted, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil || converted.Empty() {
		return labels.Nothing()
	}
	return converted
}
