//nolint:staticcheck // Endpoints are deprecated, and this file is what keeps them working.
package endpoints

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/record"
	sliceutil "k8s.io/endpointslice/util"

	"github.com/coracle/coracle/internal/controller"
)

const (
	legacyManagerLabel = "endpoints.kubernetes.io/managed-by"
	legacyManager      = "endpoint-controller"
)

type legacyController struct {
	client    kubernetes.Interface
	selection selection
	services  corelisters.ServiceLister
	endpoints corelisters.EndpointsLister
	events    record.EventRecorder
	triggers  *sliceutil.TriggerTimeTracker
}

// NewLegacy keeps the Endpoints object of each Service that has a selector.
// Nothing in Coracle reads it, but people and older programs do.
func NewLegacy(env controller.Env) *controller.Loop {
	core := env.Informers.Core().V1()
	c := &legacyController{
		client:    env.Client,
		services:  core.Services().Lister(),
		endpoints: core.Endpoints().Lister(),
		events:    env.Recorder(legacyManager),
		triggers:  sliceutil.NewTriggerTimeTracker(),
	}
	loop := controller.NewLoop("endpoints", workers, c.sync)
	c.selection = watchSelection(loop, env)
	// Hand-written Endpoints are often made before their Service, and must not look left over.
	controller.Watch(loop, core.Endpoints().Informer(), func(old, cur *corev1.Endpoints) {
		for _, endpoints := range []*corev1.Endpoints{old, cur} {
			if endpoints != nil && endpoints.Labels[legacyManagerLabel] == legacyManager {
				loop.Add(controller.KeyOf(endpoints))
			}
		}
	})
	return loop
}

func (c *legacyController) sync(ctx context.Context, key controller.Key) (time.Time, error) {
	current, _ := c.endpoints.Endpoints(key.Namespace).Get(key.Name) // nil if not found
	service, err := c.services.Services(key.Namespace).Get(key.Name)
	switch {
	case err != nil:
		c.triggers.DeleteService(key.Namespace, key.Name)
		return time.Time{}, c.remove(ctx, current)
	case !selects(service):
		return time.Time{}, nil
	}
	pods := c.selection.podsOf(service)
	trigger := c.triggers.ComputeEndpointLastChangeTriggerTime(key.Namespace, service, pods)
	next := legacyEndpoints(service, pods, current)
	if current != nil && equality.Semantic.DeepEqual(current, next) {
		return time.Time{}, nil
	}
	if delete(next.Annotations, corev1.EndpointsLastChangeTriggerTime); !trigger.IsZero() {
		next.Annotations[corev1.EndpointsLastChangeTriggerTime] = trigger.UTC().Format(time.RFC3339Nano)
	}
	return time.Time{}, c.write(ctx, next, current == nil)
}

// legacyEndpoints is what current, which may be nil, should become.
func legacyEndpoints(service *corev1.Service, pods []*corev1.Pod, current *corev1.Endpoints) *corev1.Endpoints {
	next := &corev1.Endpoints{ObjectMeta: metav1.ObjectMeta{Namespace: service.Namespace, Name: service.Name}}
	if current != nil {
		next.TypeMeta, next.ObjectMeta = current.TypeMeta, current.ObjectMeta
	}
	next.Labels = with(service.Labels, map[string]string{legacyManagerLabel: legacyManager})
	if delete(next.Labels, corev1.IsHeadlessService); service.Spec.ClusterIP == corev1.ClusterIPNone {
		next.Labels[corev1.IsHeadlessService] = ""
	}
	var truncated bool
	next.Subsets, truncated = subsets(service, pods)
	next.Annotations = with(next.Annotations, nil)
	if delete(next.Annotations, corev1.EndpointsOverCapacity); truncated {
		next.Annotations[corev1.EndpointsOverCapacity] = "truncated"
	}
	return next
}

func (c *legacyController) write(ctx context.Context, next *corev1.Endpoints, create bool) (err error) {
	client, key := c.client.CoreV1().Endpoints(next.Namespace), controller.KeyOf(next)
	reason, message := "FailedToUpdateEndpoint", "Failed to update endpoint %s: %v"
	if create {
		reason, message = "FailedToCreateEndpoint", "Failed to create endpoint for service %s: %v"
		_, err = client.Create(ctx, next, metav1.CreateOptions{})
	} else {
		_, err = client.Update(ctx, next, metav1.UpdateOptions{})
	}
	switch {
	case err == nil, apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		return nil
	case apierrors.IsAlreadyExists(err): // the cache is behind, which is what a conflict means to the loop
		return apierrors.NewConflict(corev1.Resource("endpoints"), next.Name, err)
	case !apierrors.IsConflict(err) && ctx.Err() == nil:
		c.events.Eventf(next, corev1.EventTypeWarning, reason, message, key, err)
	}
	return fmt.Errorf("write Endpoints %s: %w", key, err)
}

func (c *legacyController) remove(ctx context.Context, endpoints *corev1.Endpoints) error {
	if endpoints == nil {
		return nil
	}
	err := c.client.CoreV1().Endpoints(endpoints.Namespace).Delete(ctx, endpoints.Name, *metav1.NewPreconditionDeleteOptions(string(endpoints.UID)))
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("delete Endpoints %s: %w", controller.KeyOf(endpoints), err)
	}
	return nil
}
