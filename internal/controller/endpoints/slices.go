package endpoints

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/endpointslice"
	"k8s.io/endpointslice/topologycache"
	sliceutil "k8s.io/endpointslice/util"
	"k8s.io/klog/v2"

	"github.com/coracle/coracle/internal/controller"
)

const (
	sliceManager = "endpointslice-controller.k8s.io"
	// sliceSize is upstream's default for the endpoints in one slice.
	sliceSize = 100
	// cachePatience is how long the cache may lack one of our own writes. After
	// that, someone deleted the slice before we had recorded writing it.
	cachePatience = 10 * time.Second
)

// sliceController is a shell around the reconciler that Kubernetes publishes.
type sliceController struct {
	selection  selection
	services   corelisters.ServiceLister
	nodes      corelisters.NodeLister
	slices     controller.Index[*discoveryv1.EndpointSlice]
	events     record.EventRecorder
	reconciler *endpointslice.Reconciler
	written    *sliceutil.EndpointSliceTracker
	triggers   *sliceutil.TriggerTimeTracker
	topology   *topologycache.TopologyCache
	staleSince sync.Map // controller.Key → time.Time
}

// NewSlices keeps the EndpointSlices of Services that have a selector.
func NewSlices(env controller.Env) *controller.Loop {
	core := env.Informers.Core().V1()
	c := &sliceController{
		services: core.Services().Lister(),
		nodes:    core.Nodes().Lister(),
		events:   env.Recorder("endpoint-slice-controller"),
		written:  sliceutil.NewEndpointSliceTracker(),
		triggers: sliceutil.NewTriggerTimeTracker(),
		topology: topologycache.NewTopologyCache(),
	}
	c.reconciler = endpointslice.NewReconciler(env.Client, c.nodes, sliceSize, c.written, c.topology, c.events, sliceManager,
		endpointslice.WithPreferSameTrafficDistributionEnabled(true))
	loop := controller.NewLoop("endpointslice", workers, c.sync)
	c.selection = watchSelection(loop, env)
	c.slices = watchSlices(loop, env, sliceManager, func(gone *discoveryv1.EndpointSlice) {
		if c.written.Has(gone) {
			c.written.HandleDeletion(gone)
		}
	})
	c.watchNodes(loop, env)
	return loop
}

// watchSlices queues the Service of each slice of this manager that changes, and indexes them by Service.
func watchSlices(loop *controller.Loop, env controller.Env, manager string, lost func(*discoveryv1.EndpointSlice)) controller.Index[*discoveryv1.EndpointSlice] {
	informer := env.Informers.Discovery().V1().EndpointSlices().Informer()
	owner := func(slice *discoveryv1.EndpointSlice) (controller.Key, bool) {
		if slice == nil || slice.Labels[discoveryv1.LabelManagedBy] != manager {
			return controller.Key{}, false
		}
		return controller.Key{Namespace: slice.Namespace, Name: slice.Labels[discoveryv1.LabelServiceName]}, true
	}
	controller.Watch(loop, informer, func(old, cur *discoveryv1.EndpointSlice) {
		before, was := owner(old)
		after, is := owner(cur)
		if was && (before != after || old.UID != cur.UID) {
			lost(old)
			loop.Add(before)
		}
		if is {
			loop.Add(after)
		}
	})
	return controller.NewIndex(loop, informer, manager, func(slice *discoveryv1.EndpointSlice) []string {
		if key, ok := owner(slice); ok {
			return []string{key.String()}
		}
		return nil
	})
}

// watchNodes keeps endpoints' zones current, and the hints that follow from the zones' sizes.
func (c *sliceController) watchNodes(loop *controller.Loop, env controller.Env) {
	core := env.Informers.Core().V1()
	pods := controller.PodsByNode(loop, env)
	byZoneSize := controller.NewIndex(loop, core.Services().Informer(), "topology-mode", func(service *corev1.Service) []string {
		if !followsZoneSize(service) {
			return nil
		}
		return []string{"set"}
	})
	controller.Watch(loop, core.Nodes().Informer(), func(old, cur *corev1.Node) {
		if cur != nil && (old == nil || old.Labels[corev1.LabelTopologyZone] != cur.Labels[corev1.LabelTopologyZone]) {
			for _, pod := range pods.Get(cur.Name) {
				c.selection.queueServices(loop, pod)
			}
		}
		for _, service := range byZoneSize.Get("set") {
			loop.Add(controller.KeyOf(service))
		}
	})
}

func followsZoneSize(service *corev1.Service) bool {
	return service.Annotations[corev1.AnnotationTopologyMode] != "" || service.Annotations[corev1.DeprecatedAnnotationTopologyAwareHints] != ""
}

func (c *sliceController) sync(ctx context.Context, key controller.Key) (time.Time, error) {
	service, err := c.services.Services(key.Namespace).Get(key.Name)
	if err != nil { // not found; the garbage collector deletes its slices
		c.reconciler.DeleteService(key.Namespace, key.Name)
		c.triggers.DeleteService(key.Namespace, key.Name)
		c.written.DeleteService(key.Namespace, key.Name)
		c.staleSince.Delete(key)
		return time.Time{}, nil
	}
	if !selects(service) {
		return time.Time{}, nil
	}
	existing := c.slices.Get(key.String())
	if c.written.StaleSlices(service, existing) {
		since, _ := c.staleSince.LoadOrStore(key, time.Now())
		if giveUp := since.(time.Time).Add(cachePatience); time.Now().Before(giveUp) {
			return giveUp, nil // the slice's own event comes sooner
		}
		c.written.DeleteService(key.Namespace, key.Name)
	}
	c.staleSince.Delete(key)
	existing = slices.DeleteFunc(existing, func(slice *discoveryv1.EndpointSlice) bool { return slice.DeletionTimestamp != nil })
	return time.Time{}, c.reconcile(klog.FromContext(ctx), service, existing)
}

func (c *sliceController) reconcile(log klog.Logger, service *corev1.Service, existing []*discoveryv1.EndpointSlice) error {
	if followsZoneSize(service) {
		nodes, err := c.nodes.List(labels.Everything())
		if err != nil {
			return fmt.Errorf("list nodes: %w", err)
		}
		c.topology.SetNodes(log, nodes)
	}
	pods := c.selection.podsOf(service)
	trigger := c.triggers.ComputeEndpointLastChangeTriggerTime(service.Namespace, service, pods)
	if err := c.reconciler.Reconcile(log, service, pods, existing, trigger); err != nil {
		c.events.Eventf(service, corev1.EventTypeWarning, "FailedToUpdateEndpointSlices",
			"Error updating Endpoint Slices for Service %s/%s: %v", service.Namespace, service.Name, err)
		return err
	}
	return nil
}
