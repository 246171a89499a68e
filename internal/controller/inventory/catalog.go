package inventory

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/metadata"
)

// Resource is a kind of object that the API server serves, in its preferred version.
type Resource struct {
	schema.GroupVersionResource
	Kind       string
	Namespaced bool
	Verbs      metav1.Verbs
}

// Supports reports whether the resource has all these verbs.
func (r Resource) Supports(verbs ...string) bool {
	return !slices.ContainsFunc(verbs, func(verb string) bool { return !slices.Contains(r.Verbs, verb) })
}

// GroupKind is how owner references name the resource.
func (r Resource) GroupKind() schema.GroupKind { return schema.GroupKind{Group: r.Group, Kind: r.Kind} }

// Discover asks the API server what it serves now. If some groups do not
// answer, it returns the rest along with the error.
func (inv *Inventory) Discover(ctx context.Context) ([]Resource, error) {
	lists, err := discovery.ServerPreferredResourcesWithContext(ctx, inv.discovery)
	var resources []Resource
	for _, list := range lists {
		version, err := schema.ParseGroupVersion(list.GroupVersion)
		if err != nil {
			return nil, fmt.Errorf("read discovery: %w", err)
		}
		for _, r := range list.APIResources {
			resources = append(resources, Resource{GroupVersionResource: version.WithResource(r.Name), Kind: r.Kind, Namespaced: r.Namespaced, Verbs: r.Verbs})
		}
	}
	return resources, err
}

// ByKind finds the resource that an owner reference names.
func (inv *Inventory) ByKind(ref metav1.OwnerReference) (Resource, bool) {
	inv.mu.RLock()
	defer inv.mu.RUnlock()
	resource, found := inv.catalog[schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind()]
	return resource, found
}

// Unused reports whether a resource is known to hold no objects.
func (inv *Inventory) Unused(r Resource) bool {
	return inv.usage != nil && inv.usage.Unused(r.GroupResource())
}

// Client reads and writes the metadata of a resource's objects. It ignores the namespace for a resource that has none.
func (inv *Inventory) Client(r Resource, namespace string) metadata.ResourceInterface {
	if !r.Namespaced {
		return inv.metadata.Resource(r.GroupVersionResource)
	}
	return inv.metadata.Resource(r.GroupVersionResource).Namespace(namespace)
}

// collectable returns the resources whose objects may have owners and dependents right now.
func (inv *Inventory) collectable() []Resource {
	inv.mu.RLock()
	defer inv.mu.RUnlock()
	var resources []Resource
	for _, r := range inv.catalog {
		if r.Supports("list", "watch", "delete") && !passedOver(r) && !inv.Unused(r) {
			resources = append(resources, r)
		}
	}
	return resources
}

// passedOver names events, which expire by themselves, and projects, which are namespaces under another name.
func passedOver(r Resource) bool {
	switch r.GroupResource().String() {
	case "events", "events.events.k8s.io", "projects.project.openshift.io":
		return true
	}
	return false
}
