package budget

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/tools/cache"

	"github.com/coracle/coracle/internal/controller"
	"github.com/coracle/coracle/internal/disruption"
)

// workloads finds how many pods a controller wants.
type workloads struct {
	builtIn   map[string]cache.SharedIndexInformer
	discovery discovery.DiscoveryInterface
}

// newWorkloads calls resized for each built-in controller that comes, goes or changes size.
func newWorkloads(env controller.Env, loop *controller.Loop, resized func(namespace string, podLabels map[string]string)) *workloads {
	apps := env.Informers.Apps().V1()
	w := &workloads{discovery: env.Client.Discovery(), builtIn: map[string]cache.SharedIndexInformer{
		"Deployment":            apps.Deployments().Informer(),
		"ReplicaSet":            apps.ReplicaSets().Informer(),
		"StatefulSet":           apps.StatefulSets().Informer(),
		"ReplicationController": env.Informers.Core().V1().ReplicationControllers().Informer(),
	}}
	for _, informer := range w.builtIn {
		controller.Watch(loop, informer, func(old, cur metav1.Object) {
			before, _ := disruption.Size(old)
			after, _ := disruption.Size(cur)
			if old != nil && cur != nil && before == after && controllerOf(old) == controllerOf(cur) {
				return
			}
			if cur == nil {
				cur = old
			}
			_, podLabels := disruption.Size(cur)
			resized(cur.GetNamespace(), podLabels)
		})
	}
	return w
}

func (w *workloads) find(ctx context.Context, namespace string, owner *metav1.OwnerReference) (*disruption.Workload, error) {
	if !disruption.BuiltIn(owner) {
		return w.scale(ctx, namespace, owner)
	}
	return disruption.Resolve(owner, func(kind, name string) metav1.Object {
		// An informer's store returns no errors, and nil for a missing key.
		found, _, _ := w.builtIn[kind].GetStore().GetByKey(controller.Key{Namespace: namespace, Name: name}.String())
		obj, _ := found.(metav1.Object)
		return obj
	}), nil
}

// scale reads the scale subresource of a controller of any kind.
func (w *workloads) scale(ctx context.Context, namespace string, owner *metav1.OwnerReference) (*disruption.Workload, error) {
	kind := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind)
	root := path.Join("/apis", kind.Group, kind.Version)
	if kind.Group == "" {
		root = path.Join("/api", kind.Version)
	}
	var served metav1.APIResourceList
	if err := w.get(ctx, root, &served); controller.IgnoreNotFound(err) != nil {
		return nil, err
	}
	i := slices.IndexFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Kind == kind.Kind && !strings.Contains(r.Name, "/") })
	if i < 0 {
		return nil, fmt.Errorf("no matches for kind %q in version %q", kind.Kind, owner.APIVersion)
	}
	resource := served.APIResources[i]
	if !slices.ContainsFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Name == resource.Name+"/scale" }) {
		return nil, fmt.Errorf("%s does not implement the scale subresource", schema.GroupResource{Group: kind.Group, Resource: resource.Name})
	}
	if resource.Namespaced {
		root = path.Join(root, "namespaces", namespace)
	}
	var scale autoscalingv1.Scale
	if err := w.get(ctx, path.Join(root, resource.Name, owner.Name, "scale"), &scale); err != nil || scale.UID != owner.UID {
		return nil, controller.IgnoreNotFound(err)
	}
	return &disruption.Workload{UID: scale.UID, Replicas: scale.Spec.Replicas}, nil
}

func (w *workloads) get(ctx context.Context, path string, into any) error {
	body, err := w.discovery.RESTClient().Get().AbsPath(path).SetHeader("Accept", runtime.ContentTypeJSON).DoRaw(ctx)
	if err != nil {
		return err
	}
	return json.Unmarshal(body, into)
}
