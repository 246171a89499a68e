//nolint:staticcheck // Endpoints are deprecated, and this file is what keeps them working.
package endpoints

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/record"
	sliceutil "k8s.io/endpointslice/util"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/controller"
)

const (
	mirrorManager = "endpointslicemirroring-controller.k8s.io"
	// leaderAnnotation marks Endpoints that are a lock, and no list of addresses.
	leaderAnnotation = "control-plane.alpha.kubernetes.io/leader"
)

type mirrorController struct {
	client    kubernetes.Interface
	services  corelisters.ServiceLister
	endpoints corelisters.EndpointsLister
	slices    controller.Index[*discoveryv1.EndpointSlice]
	events    record.EventRecorder
}

// NewMirror copies the hand-written Endpoints of Services with no selector into EndpointSlices.
func NewMirror(env controller.Env) *controller.Loop {
	core := env.Informers.Core().V1()
	c := &mirrorController{
		client:    env.Client,
		services:  core.Services().Lister(),
		endpoints: core.Endpoints().Lister(),
		events:    env.Recorder("endpoint-slice-mirroring-controller"),
	}
	loop := controller.NewLoop("endpointslice-mirroring", workers, c.sync)
	controller.WatchKeys(loop, core.Services().Informer())
	controller.WatchKeys(loop, core.Endpoints().Informer())
	c.slices = watchSlices(loop, env, mirrorManager, func(*discoveryv1.EndpointSlice) {})
	return loop
}

func (c *mirrorController) sync(ctx context.Context, key controller.Key) (time.Time, error) {
	// Each is nil if not found.
	service, _ := c.services.Services(key.Namespace).Get(key.Name)
	endpoints, _ := c.endpoints.Endpoints(key.Namespace).Get(key.Name)
	wanted, skipped := mirror(service, endpoints)
	if skipped > 0 {
		c.events.Eventf(endpoints, corev1.EventTypeWarning, "TooManyAddressesToMirror",
			"A max of %d addresses can be mirrored to EndpointSlices per Endpoints subset. %d addresses were skipped", maxAddresses, skipped)
	}
	existing := map[string]*discoveryv1.EndpointSlice{}
	for _, slice := range c.slices.Get(key.String()) {
		existing[slice.Name] = slice
	}
	var failures []error
	for _, slice := range wanted {
		failures = append(failures, c.write(ctx, slice, existing[slice.Name]))
		delete(existing, slice.Name)
	}
	for name := range existing {
		if err := c.client.DiscoveryV1().EndpointSlices(key.Namespace).Delete(ctx, name, metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
			failures = append(failures, err)
		}
	}
	if err := errors.Join(failures...); err != nil {
		return time.Time{}, fmt.Errorf("mirror Endpoints %s: %w", key, err)
	}
	return time.Time{}, nil
}

func (c *mirrorController) write(ctx context.Context, wanted, current *discoveryv1.EndpointSlice) error {
	client := c.client.DiscoveryV1().EndpointSlices(wanted.Namespace)
	if current == nil {
		// If it exists already, its event is on the way.
		_, err := client.Create(ctx, wanted, metav1.CreateOptions{})
		if apierrors.IsAlreadyExists(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
			return nil
		}
		return err
	}
	next := current.DeepCopy()
	next.Labels, next.Annotations, next.Endpoints, next.Ports = wanted.Labels, wanted.Annotations, wanted.Endpoints, wanted.Ports
	if equality.Semantic.DeepEqual(current, next) {
		return nil
	}
	_, err := client.Update(ctx, next, metav1.UpdateOptions{})
	return err
}

// mirror makes one slice for each set of ports and address family, and counts
// the addresses that do not fit. Either argument may be nil.
func mirror(service *corev1.Service, endpoints *corev1.Endpoints) (all []*discoveryv1.EndpointSlice, skipped int) {
	if service == nil || endpoints == nil || len(service.Spec.Selector) > 0 || endpoints.DeletionTimestamp != nil {
		return nil, 0
	}
	if _, lock := endpoints.Annotations[leaderAnnotation]; lock || endpoints.Labels[discoveryv1.LabelSkipMirror] == "true" {
		return nil, 0
	}
	byName := map[string]*discoveryv1.EndpointSlice{}
	for _, subset := range endpoints.Subsets {
		empty := emptyMirrors(endpoints, subset.Ports)
		for i, address := range slices.Concat(subset.Addresses, subset.NotReadyAddresses) {
			addr, err := netip.ParseAddr(address.IP)
			if err != nil {
				continue // the API server lets none in
			}
			slice := empty[addr.Unmap().Is4()]
			if byName[slice.Name] == nil {
				byName[slice.Name] = slice
				all = append(all, slice)
			}
			if slice = byName[slice.Name]; len(slice.Endpoints) == maxAddresses {
				skipped++
				continue
			}
			slice.Endpoints = append(slice.Endpoints, mirrorEndpoint(address, addr.Unmap(), i < len(subset.Addresses)))
		}
	}
	return all, skipped
}

func mirrorEndpoint(address corev1.EndpointAddress, addr netip.Addr, ready bool) discoveryv1.Endpoint {
	endpoint := discoveryv1.Endpoint{
		Addresses:  []string{addr.String()},
		Conditions: discoveryv1.EndpointConditions{Ready: &ready},
		NodeName:   address.NodeName,
		TargetRef:  address.TargetRef,
	}
	if address.Hostname != "" {
		endpoint.Hostname = &address.Hostname
	}
	return endpoint
}

// emptyMirrors gives a subset's slices, by whether they are for IPv4. A slice's
// name follows from what it is for, so a stale cache cannot make it twice.
func emptyMirrors(endpoints *corev1.Endpoints, subsetPorts []corev1.EndpointPort) map[bool]*discoveryv1.EndpointSlice {
	ports := []discoveryv1.EndpointPort{}
	for _, p := range subsetPorts {
		ports = append(ports, discoveryv1.EndpointPort{Name: ptr.To(p.Name), Port: ptr.To(p.Port), Protocol: ptr.To(p.Protocol), AppProtocol: p.AppProtocol})
	}
	portsKey := sliceutil.NewPortMapKey(ports)
	annotations := with(endpoints.Annotations, nil)
	delete(annotations, corev1.EndpointsLastChangeTriggerTime)
	delete(annotations, corev1.LastAppliedConfigAnnotation)
	labels := with(endpoints.Labels, map[string]string{discoveryv1.LabelServiceName: endpoints.Name, discoveryv1.LabelManagedBy: mirrorManager})

	slice := func(family discoveryv1.AddressType) *discoveryv1.EndpointSlice {
		return &discoveryv1.EndpointSlice{
			ObjectMeta: metav1.ObjectMeta{
				Namespace:       endpoints.Namespace,
				Name:            fmt.Sprintf("%s-%08x", endpoints.Name, crc32.ChecksumIEEE(fmt.Append(nil, endpoints.UID, portsKey, family))),
				Labels:          labels,
				Annotations:     annotations,
				OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(endpoints, corev1.SchemeGroupVersion.WithKind("Endpoints"))},
			},
			AddressType: family,
			Ports:       ports,
		}
	}
	return map[bool]*discoveryv1.EndpointSlice{true: slice(discoveryv1.AddressTypeIPv4), false: slice(discoveryv1.AddressTypeIPv6)}
}
