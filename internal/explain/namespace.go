package explain

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/metadata"

	"github.com/coracle/coracle/internal/view"
)

// The causes of a namespace that will not go.
const (
	ContentRemains Cause = "ContentRemains"
	// APIUnavailable is an API group that does not answer, and so may still hold objects.
	APIUnavailable Cause = "APIUnavailable"
)

// leftover is an object in a deleted namespace.
type leftover struct {
	resource schema.GroupResource
	metav1.ObjectMeta
}

func explainNamespace(v *view.View, namespace *corev1.Namespace, e *Explanation) {
	if namespace.DeletionTimestamp == nil {
		e.is(Healthy, "is active")
		return
	}
	e.show("Deletion", "It began at %s.", when(namespace.DeletionTimestamp.Time, v.Now))
	for _, c := range namespace.Status.Conditions {
		if c.Status == corev1.ConditionTrue {
			e.show("Deletion", "%s", c.Message)
		}
	}
	left, silent := leftovers(v, namespace.Name)
	others := slices.DeleteFunc(slices.Clone(namespace.Spec.Finalizers), func(f corev1.FinalizerName) bool { return f == corev1.FinalizerKubernetes })
	switch {
	case len(left) > 0:
		e.contentRemains(v, left)
	case len(silent) > 0:
		e.is(APIUnavailable, "cannot finish its deletion, because the API %s does not answer, and may still hold objects in it", silent[0])
		e.then("Mend the server behind it or, if that is gone for good: kubectl delete apiservice %s.%s", silent[0].Version, silent[0].Group)
	case len(others) > 0:
		e.is(Finalizers, "is empty, but is held by %s in its spec.finalizers", others[0])
		e.then("The controller that added it removes it, through the finalize subresource. Check that it runs.")
	case !e.heldByFinalizers(v, namespace):
		e.is(Terminating, "is deleted and nothing is seen in it, so it is about to go")
	}
}

func (e *Explanation) contentRemains(v *view.View, left []leftover) {
	var names []string
	for _, object := range left {
		names = append(names, fmt.Sprintf("%s/%s", object.resource, object.Name))
	}
	// Pods go first and the rest waits for them, so what is not yet deleted is not to blame.
	i := max(slices.IndexFunc(left, func(object leftover) bool { return object.DeletionTimestamp != nil }), 0)
	e.is(ContentRemains, "cannot finish its deletion until everything in it has gone, and %s has not", names[i])
	e.show("Still in it", "%s.", some(names))
	because, err := Why(v, left[i].resource.String(), e.Name, left[i].Name)
	if err != nil {
		v.Gap("Could not explain %s: %v", names[i], err)
		return
	}
	because.Gaps, e.Because = nil, because
}

// leftovers lists a namespace's objects with its pods first, and the API groups that could not be asked.
func leftovers(v *view.View, namespace string) (left []leftover, silent []schema.GroupVersion) {
	lists, err := discovery.ServerPreferredNamespacedResourcesWithContext(v.Context, v.Client.Discovery())
	failed, partial := discovery.GroupDiscoveryFailedErrorGroups(err)
	if err != nil && !partial {
		v.Gap("Could not discover the cluster's kinds: %v", err)
	}
	silent = slices.SortedFunc(maps.Keys(failed), func(a, b schema.GroupVersion) int { return strings.Compare(a.String(), b.String()) })
	resources, err := discovery.GroupVersionResources(discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "delete"}}, lists))
	client, clientErr := metadata.NewForConfig(v.Config)
	if err := errors.Join(err, clientErr); err != nil {
		v.Gap("Could not look into the namespace: %v", err)
		return nil, silent
	}
	all := slices.SortedFunc(maps.Keys(resources), func(a, b schema.GroupVersionResource) int { return strings.Compare(rank(a), rank(b)) })
	found := make([][]leftover, len(all))
	var listing sync.WaitGroup
	for i, resource := range all {
		listing.Go(func() { found[i] = listLeftovers(v, client, resource, namespace) })
	}
	listing.Wait()
	return slices.Concat(found...), silent
}

func rank(resource schema.GroupVersionResource) string {
	if resource.GroupResource() == corev1.Resource("pods") {
		return ""
	}
	return resource.GroupResource().String()
}

func listLeftovers(v *view.View, client metadata.Interface, resource schema.GroupVersionResource, namespace string) (left []leftover) {
	if resource.Resource == "events" {
		return nil
	}
	list, err := client.Resource(resource).Namespace(namespace).List(v.Context, metav1.ListOptions{Limit: 500})
	if err != nil {
		v.Gap("Could not list %s: %v", resource.GroupResource(), err)
		return nil
	}
	for _, item := range list.Items {
		left = append(left, leftover{resource.GroupResource(), item.ObjectMeta})
	}
	return left
}
