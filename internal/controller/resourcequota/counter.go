package resourcequota

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	quotav1 "k8s.io/apiserver/pkg/quota/v1"
	"k8s.io/apiserver/pkg/quota/v1/generic"

	"github.com/coracle/coracle/internal/controller"
	"github.com/coracle/coracle/internal/controller/inventory"
	"github.com/coracle/coracle/internal/quota"
)

// counter measures a namespace. Pods, Services and claims come from the shared
// caches. Other resources are only counted, by a list of their metadata.
type counter struct {
	everything *inventory.Inventory
	measured   quotav1.Registry
	// found maps a GroupResource to its inventory.Resource.
	found sync.Map
}

func newCounter(loop *controller.Loop, env controller.Env, everything *inventory.Inventory) *counter {
	core := env.Informers.Core().V1()
	loop.Await(core.Pods().Informer())
	loop.Await(core.Services().Informer())
	loop.Await(core.PersistentVolumeClaims().Informer())
	return &counter{everything: everything, measured: generic.NewRegistry(quota.Measured(generic.ListerFuncForResourceFunc(env.Informers.ForResource)))}
}

// counted returns the resource of which a quota's name limits the number, if it is not a measured one.
func (c *counter) counted(name corev1.ResourceName) (schema.GroupResource, bool) {
	text, ok := strings.CutPrefix(string(name), "count/")
	resource := schema.ParseGroupResource(text)
	return resource, (ok || slices.Contains(quota.Counted(), text)) && c.measured.Get(resource) == nil
}

// limits says whether a quota has to do with a resource.
func (c *counter) limits(limit *corev1.ResourceQuota, resource schema.GroupResource) bool {
	names := quotav1.ResourceNames(limit.Spec.Hard)
	if evaluator := c.measured.Get(resource); evaluator != nil {
		return len(evaluator.MatchingResources(names)) > 0
	}
	return slices.ContainsFunc(names, func(name corev1.ResourceName) bool {
		counted, ok := c.counted(name)
		return ok && counted == resource
	})
}

// differs says whether an update changed what an object counts for.
func (c *counter) differs(resource schema.GroupResource, old, cur metav1.Object) bool {
	evaluator := c.measured.Get(resource)
	if evaluator == nil {
		return false
	}
	before, _ := evaluator.Usage(old.(runtime.Object)) // these evaluators cannot fail
	after, _ := evaluator.Usage(cur.(runtime.Object))
	return old.GetGeneration() != cur.GetGeneration() || !quotav1.Equals(before, after)
}

// count leaves out the names that no served resource answers to.
func (c *counter) count(ctx context.Context, limit *corev1.ResourceQuota) (corev1.ResourceList, error) {
	evaluators := c.measured.List()
	for name := range limit.Spec.Hard {
		resource, ok := c.counted(name)
		if !ok {
			continue
		}
		objects, served, err := c.list(ctx, resource, limit.Namespace)
		if err != nil {
			return nil, fmt.Errorf("count %s: %w", resource, err)
		}
		if served {
			evaluators = append(evaluators, generic.NewObjectCountEvaluator(resource, func(string) ([]runtime.Object, error) { return objects, nil }, name))
		}
	}
	used := corev1.ResourceList{}
	for _, evaluator := range evaluators {
		names := evaluator.MatchingResources(quotav1.ResourceNames(limit.Spec.Hard))
		if len(names) == 0 {
			continue
		}
		stats, err := evaluator.UsageStats(quotav1.UsageStatsOptions{
			Namespace: limit.Namespace, Resources: names, Scopes: limit.Spec.Scopes, ScopeSelector: limit.Spec.ScopeSelector,
		})
		if err != nil {
			return nil, err
		}
		maps.Copy(used, quotav1.Mask(stats.Used, names))
	}
	return used, nil
}

func (c *counter) list(ctx context.Context, name schema.GroupResource, namespace string) (objects []runtime.Object, served bool, err error) {
	resource, served := c.find(ctx, name)
	if !served {
		return nil, false, nil
	}
	list, err := c.everything.Client(resource, namespace).List(ctx, metav1.ListOptions{})
	if apierrors.IsNotFound(err) {
		c.found.Delete(name)
		return nil, false, nil
	} else if err != nil {
		return nil, false, err
	}
	objects, err = meta.ExtractList(list)
	return objects, true, err
}

func (c *counter) find(ctx context.Context, name schema.GroupResource) (inventory.Resource, bool) {
	if known, ok := c.found.Load(name); ok {
		return known.(inventory.Resource), true
	}
	// A group that does not answer is looked for again, as one that is missing is.
	resources, _ := c.everything.Discover(ctx)
	for _, resource := range resources {
		if resource.GroupResource() == name && resource.Namespaced && resource.Supports("list") {
			c.found.Store(name, resource)
			return resource, true
		}
	}
	return inventory.Resource{}, false
}
