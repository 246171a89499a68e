package allocate

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

// write is one request's allocation.
type write struct {
	*allocator
	service, old *corev1.Service
	taken        holdings
}

func (w *write) allocate() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := w.clusterIP(); err != nil {
		return err
	}
	if needsNodePorts(w.service) {
		if err := w.nodePorts(); err != nil {
			return err
		}
	}
	if needsHealthCheck(w.service) {
		return w.port(&w.service.Spec.HealthCheckNodePort, field.NewPath("spec", "healthCheckNodePort"))
	}
	return nil
}

func (w *write) clusterIP() error {
	spec := &w.service.Spec
	if !needsClusterIP(w.service) || w.old != nil && needsClusterIP(w.old) && spec.ClusterIP != w.old.Spec.ClusterIP {
		return nil // validation refuses the change
	}
	if spec.ClusterIP == "" {
		n, err := w.ips.pick()
		if err != nil {
			return apierrors.NewInternalError(fmt.Errorf("failed to allocate a serviceIP: %w", err))
		}
		spec.ClusterIP, spec.ClusterIPs = address(n).String(), []string{address(n).String()}
	}
	ip, err := netip.ParseAddr(spec.ClusterIP)
	if err != nil || !ip.Is4() {
		return nil // headless, or for validation to refuse
	}
	if err := w.ips.take(number(ip), nameOf(w.service)); err != nil {
		cause := "provided IP is already allocated"
		if errors.Is(err, errOutOfRange) {
			cause = fmt.Sprintf("the provided IP (%s) is not in the valid range. The range of valid IPs is %s", ip, w.network)
		}
		return invalid(w.service, field.Invalid(field.NewPath("spec", "clusterIPs"), spec.ClusterIPs, fmt.Sprintf("failed to allocate IP %s: %s", ip, cause)))
	}
	w.taken.ips = append(w.taken.ips, number(ip))
	return nil
}

// nodePorts takes the ports that are named before it picks any. Entries with
// the same port and different protocols share a node port.
func (w *write) nodePorts() error {
	spec := &w.service.Spec
	path := func(i int) *field.Path { return field.NewPath("spec", "ports").Index(i).Child("nodePort") }
	shared := map[int32]int32{}
	for i := range spec.Ports {
		port := &spec.Ports[i]
		if port.NodePort == 0 {
			continue
		}
		if w.old == nil && shared[port.Port] != port.NodePort && slices.Contains(w.taken.ports, int(port.NodePort)) {
			return invalid(w.service, field.Invalid(path(i), port.NodePort, portTaken))
		}
		if err := w.port(&port.NodePort, path(i)); err != nil {
			return err
		}
		shared[port.Port] = port.NodePort
	}
	if spec.Type == corev1.ServiceTypeLoadBalancer && !ptr.Deref(spec.AllocateLoadBalancerNodePorts, true) {
		return nil
	}
	for i := range spec.Ports {
		if port := &spec.Ports[i]; port.NodePort == 0 {
			port.NodePort = shared[port.Port]
			if err := w.port(&port.NodePort, path(i)); err != nil {
				return err
			}
			shared[port.Port] = port.NodePort
		}
	}
	return nil
}

const portTaken = "provided port is already allocated"

// port takes a node port, and picks one first if it is zero.
func (w *write) port(port *int32, path *field.Path) error {
	if *port == 0 {
		n, err := w.ports.pick()
		if err != nil {
			return apierrors.NewInternalError(fmt.Errorf("failed to allocate a nodePort: %w", err))
		}
		*port = int32(n)
	}
	switch err := w.ports.take(int(*port), nameOf(w.service)); {
	case errors.Is(err, errOutOfRange):
		return invalid(w.service, field.Invalid(path, *port,
			fmt.Sprintf("provided port is not in the valid range. The range of valid ports is %d-%d", firstPort, lastPort)))
	case err != nil:
		return invalid(w.service, field.Invalid(path, *port, portTaken))
	}
	w.taken.ports = append(w.taken.ports, int(*port))
	return nil
}

func invalid(service *corev1.Service, errs ...*field.Error) error {
	return apierrors.NewInvalid(schema.GroupKind{Kind: "Service"}, service.Name, errs)
}
