package connect

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	upgrade "k8s.io/apimachinery/pkg/util/proxy"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/util/proxy"
)

// target is the [SCHEME:]NAME[:PORT] of a proxy request.
type target struct{ scheme, name, port string }

func parseTarget(what, id string) (target, error) {
	scheme, name, port, valid := utilnet.SplitSchemeNamePort(id)
	if !valid {
		return target{}, apierrors.NewBadRequest(fmt.Sprintf("invalid %s request %q", what, id))
	}
	return target{cmp.Or(scheme, "http"), name, port}, nil
}

func (c connector) proxyPod(ctx context.Context, id string, options *corev1.PodProxyOptions, responder rest.Responder) (http.Handler, error) {
	to, err := parseTarget("pod", id)
	if err != nil {
		return nil, err
	}
	pod, err := c.pod(ctx, to.name)
	if err != nil {
		return nil, err
	}
	// Whoever may write a pod's status must not be able to aim the server at its own machine.
	if ip, err := netip.ParseAddr(pod.Status.PodIP); err != nil || !ip.IsGlobalUnicast() {
		return nil, apierrors.NewBadRequest("address not allowed")
	}
	for _, container := range pod.Spec.Containers {
		if to.port == "" && len(container.Ports) > 0 {
			to.port = strconv.Itoa(int(container.Ports[0].ContainerPort))
		}
	}
	host := pod.Status.PodIP
	if to.port != "" {
		host = net.JoinHostPort(host, to.port)
	}
	return forward(&url.URL{Scheme: to.scheme, Host: host}, options.Path, c.workloads, responder), nil
}

func (c connector) proxyService(ctx context.Context, id string, options *corev1.ServiceProxyOptions, responder rest.Responder) (http.Handler, error) {
	to, err := parseTarget("service", id)
	if err != nil {
		return nil, err
	}
	service, err := c.services.Services(request.NamespaceValue(ctx)).Get(to.name)
	if err != nil {
		return nil, err
	}
	if number, err := strconv.Atoi(to.port); err == nil {
		i := slices.IndexFunc(service.Spec.Ports, func(port corev1.ServicePort) bool { return int(port.Port) == number })
		if i < 0 {
			return nil, apierrors.NewServiceUnavailable(fmt.Sprintf("no service port %d found for service %q", number, to.name))
		}
		to.port = service.Spec.Ports[i].Name
	}
	endpoints, err := c.slices.GetEndpointSlices(service.Namespace, service.Name)
	if err != nil {
		return nil, err
	}
	host, err := proxy.RandomEndpoint(id, endpoints, to.port, corev1.IPv4Protocol, func(endpoint *discoveryv1.Endpoint) bool {
		return c.isPodOf(ctx, endpoint)
	})
	if err != nil {
		return nil, err
	}
	return forward(&url.URL{Scheme: to.scheme, Host: host}, options.Path, c.workloads, responder), nil
}

// isPodOf keeps a hand-written endpoint from leading anywhere but to a pod of the request's namespace.
func (c connector) isPodOf(ctx context.Context, endpoint *discoveryv1.Endpoint) bool {
	if endpoint.TargetRef == nil || endpoint.TargetRef.Kind != "Pod" {
		return false
	}
	pod, err := c.pod(ctx, endpoint.TargetRef.Name)
	return err == nil && pod.Status.PodIP == endpoint.Addresses[0]
}

func (c connector) proxyNode(_ context.Context, id string, options *corev1.NodeProxyOptions, responder rest.Responder) (http.Handler, error) {
	to, err := parseTarget("node", id)
	if err != nil {
		return nil, err
	}
	agent, err := c.agent(to.name)
	if err != nil {
		return nil, err
	}
	if to.port == "" || to.port == agent.Port() {
		return forward(agent, options.Path, c.Agents, responder), nil
	}
	if ip, err := netip.ParseAddr(agent.Hostname()); err != nil || !ip.IsGlobalUnicast() {
		return nil, apierrors.NewBadRequest("address not allowed")
	}
	return forward(&url.URL{Scheme: to.scheme, Host: net.JoinHostPort(agent.Hostname(), to.port)}, options.Path, c.workloads, responder), nil
}

func forward(location *url.URL, path string, transport http.RoundTripper, responder rest.Responder) http.Handler {
	location.Path = utilnet.JoinPreservingTrailingSlash(location.Path, path)
	return upgrade.NewUpgradeAwareHandler(location, transport, true, false, upgrade.NewErrorResponder(responder))
}
