package view

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
)

// Object is a pointer to a built-in kind, such as *corev1.Pod.
type Object interface {
	metav1.Object
	runtime.Object
}

type listKey struct {
	kind              reflect.Type
	namespace, fields string
}

// List returns a namespace's objects of one kind, or all of them for "", in
// the order of their names. If it cannot, it notes a gap and returns false.
func List[T Object](v *View, namespace string) ([]T, bool) { return Where[T](v, namespace, "") }

// Where is List with a field selector.
func Where[T Object](v *View, namespace, fields string) ([]T, bool) {
	key := listKey{reflect.TypeFor[T](), namespace, fields}
	v.mu.Lock()
	read, known := v.lists[key]
	if !known {
		read = sync.OnceValues(func() (any, error) { return fetch[T](v, namespace, fields) })
		v.lists[key] = read
	}
	v.mu.Unlock()
	items, err := read()
	if err != nil {
		v.Gap("Could not list %s: %v", resourceOf[T]().Resource, err)
		return nil, false
	}
	return items.([]T), true
}

// Supply spares the view from reading all objects of a kind, for a caller that has them in a cache.
func Supply[T Object](v *View, all []T) {
	slices.SortFunc(all, byName)
	v.mu.Lock()
	defer v.mu.Unlock()
	v.lists[listKey{kind: reflect.TypeFor[T]()}] = func() (any, error) { return all, nil }
}

// Get reads one object. Its error is a NotFound for one that does not exist; any other is also noted as a gap.
func Get[T Object](v *View, namespace, name string) (T, error) {
	into := newObject[T]()
	err := request[T](v, namespace).Name(name).Do(v.Context).Into(into)
	if err == nil {
		return into, nil
	}
	if !apierrors.IsNotFound(err) {
		v.Gap("Could not read %s %s: %v", KindOf[T](), name, err)
	}
	var none T
	return none, err
}

// Names lists the names of some objects.
func Names[T metav1.Object](objects []T) []string {
	names := make([]string, len(objects))
	for i, object := range objects {
		names[i] = object.GetName()
	}
	return names
}

// KindOf names a type as the API does.
func KindOf[T Object]() string { return reflect.TypeFor[T]().Elem().Name() }

func fetch[T Object](v *View, namespace, fields string) ([]T, error) {
	list := request[T](v, namespace)
	if fields != "" {
		list.Param("fieldSelector", fields)
	}
	result, err := list.Do(v.Context).Get()
	if err != nil {
		return nil, err
	}
	var items []T
	err = meta.EachListItem(result, func(object runtime.Object) error {
		item, ok := object.(T)
		if !ok {
			return fmt.Errorf("the list holds a %T", object)
		}
		item.SetManagedFields(nil)
		items = append(items, item)
		return nil
	})
	slices.SortFunc(items, byName)
	return items, err
}

func byName[T Object](a, b T) int {
	return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
}

func request[T Object](v *View, namespace string) *rest.Request {
	resource, root := resourceOf[T](), "apis"
	if resource.Group == "" {
		root = "api"
	}
	return v.Client.CoreV1().RESTClient().Get().AbsPath(root, resource.Group, resource.Version).
		NamespaceIfScoped(namespace, namespace != "").Resource(resource.Resource)
}

func resourceOf[T Object]() schema.GroupVersionResource {
	kinds, _, err := scheme.Scheme.ObjectKinds(newObject[T]())
	if err != nil {
		panic(err) // T is not a built-in kind
	}
	resource, _ := meta.UnsafeGuessKindToResource(kinds[0])
	return resource
}

func newObject[T Object]() T { return reflect.New(reflect.TypeFor[T]().Elem()).Interface().(T) }
