package explain

import (
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/restmapper"

	"github.com/coracle/coracle/internal/suggest"
	"github.com/coracle/coracle/internal/view"
)

// NotModelled is an object of a kind whose controller Coracle does not know.
const NotModelled Cause = "NotModelled"

// explainOther tells what any object says of itself: its finalizers, conditions and events.
func explainOther(v *view.View, kind, namespace, name string) (*Explanation, error) {
	resource, err := findResource(v, kind, namespace)
	if err != nil {
		return nil, err
	}
	object, err := resource.Get(v.Context, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		var names []string
		if list, err := resource.List(v.Context, metav1.ListOptions{Limit: 1000}); err == nil {
			for _, item := range list.Items {
				names = append(names, item.GetName())
			}
		}
		return nil, fmt.Errorf("there is no %s %q%s", kind, name, suggest.Hint(name, names))
	} else if err != nil {
		return nil, err
	}
	e := &Explanation{Kind: object.GetKind(), Namespace: object.GetNamespace(), Name: name}
	if !e.heldByFinalizers(v, object) {
		e.is(NotModelled, "exists, and was created at %s", when(object.GetCreationTimestamp().Time, v.Now))
		v.Gap("Coracle has no model of a %s, so this is only what the object and its events say.", e.Kind)
	}
	conditions, _, _ := unstructured.NestedSlice(object.Object, "status", "conditions") // a kind may shape its status otherwise
	for _, condition := range conditions {
		if c, ok := condition.(map[string]any); ok {
			message, _ := c["message"].(string)
			e.show("Conditions", "%s", strings.TrimSuffix(fmt.Sprintf("%v is %v: %s", c["type"], c["status"], message), ": "))
		}
	}
	e.recall(v, eventsOf(v, object))
	return e, nil
}

func findResource(v *view.View, kind, namespace string) (dynamic.ResourceInterface, error) {
	discovery := memory.NewMemCacheClient(v.Client.Discovery())
	mapper := restmapper.NewShortcutExpander(restmapper.NewDeferredDiscoveryRESTMapper(discovery), discovery, nil)
	found, err := mapper.KindFor(schema.ParseGroupResource(strings.ToLower(kind)).WithVersion(""))
	if meta.IsNoMatchError(err) {
		return nil, fmt.Errorf("the cluster has no kind %q%s", kind, suggest.Hint(kind, slices.Concat(Kinds(), []string{"configmap", "secret"})))
	} else if err != nil {
		return nil, fmt.Errorf("look up the kind %q: %w", kind, err)
	}
	mapping, err := mapper.RESTMapping(found.GroupKind(), found.Version)
	if err != nil {
		return nil, err
	}
	client, err := dynamic.NewForConfig(v.Config)
	if err != nil {
		return nil, err
	}
	if mapping.Scope.Name() == meta.RESTScopeNameRoot {
		namespace = ""
	}
	return client.Resource(mapping.Resource).Namespace(namespace), nil
}
