// Package connect is the API server's way out, to agents, pods and Services:
// logs, exec, attach, port-forward, the proxies, webhooks and aggregated APIs.
package connect

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/util/proxy"
	"k8s.io/apiserver/pkg/util/webhook"
	"k8s.io/client-go/informers"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/rest"

	"github.com/coracle/coracle/internal/pki"
)

const (
	agentPort      = 10250
	dialTimeout    = 30 * time.Second
	simulatedLabel = "coracle.dev/simulated"
)

// Network finds and reaches things in the cluster. It ignores the user's proxy variables.
type Network struct {
	// Agents carries the server's client certificate, and checks the agents' own.
	Agents *pki.Transport
	// workloads carries no credential, and checks none, as upstream's proxies.
	workloads *http.Transport
	nodes     corelisters.NodeLister
	services  corelisters.ServiceLister
	slices    proxy.EndpointSliceGetter
	// joinedPods are the addresses that only their nodes have a route to.
	joinedPods netip.Prefix
}

// NewNetwork reaches the agents that authority certified. It reaches joinedPods, which may be unset, through them.
func NewNetwork(authority *pki.Authority, joinedPods netip.Prefix, factory informers.SharedInformerFactory) (*Network, error) {
	certificate, err := authority.Renewing(pki.Identity{User: "kube-apiserver-kubelet-client", Groups: []string{user.SystemPrivilegedGroup}})
	if err != nil {
		return nil, err
	}
	slices, err := proxy.NewEndpointSliceIndexerGetter(factory.Discovery().V1().EndpointSlices())
	n := &Network{
		Agents:     certificate.Transport(newTransport(&tls.Config{RootCAs: authority.Pool()})),
		workloads:  newTransport(&tls.Config{InsecureSkipVerify: true}),
		joinedPods: joinedPods,
		nodes:      factory.Core().V1().Nodes().Lister(),
		services:   factory.Core().V1().Services().Lister(),
		slices:     slices,
	}
	n.workloads.DialContext = n.dial
	return n, err
}

func newTransport(config *tls.Config) *http.Transport {
	return &http.Transport{
		TLSClientConfig: config, TLSHandshakeTimeout: 10 * time.Second, IdleConnTimeout: 90 * time.Second,
		DialContext: (&net.Dialer{Timeout: dialTimeout}).DialContext,
	}
}

// Close drops the idle connections.
func (n *Network) Close() {
	n.Agents.CloseIdleConnections()
	n.workloads.CloseIdleConnections()
}

// AgentURL is where a node's agent listens.
func AgentURL(node *corev1.Node) (*url.URL, error) {
	if node.Labels[simulatedLabel] == "true" {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("node %q is simulated and runs no containers", node.Name))
	}
	port := int(cmp.Or(node.Status.DaemonEndpoints.KubeletEndpoint.Port, agentPort))
	for _, preferred := range []corev1.NodeAddressType{corev1.NodeInternalIP, corev1.NodeExternalIP, corev1.NodeHostName} {
		for _, address := range node.Status.Addresses {
			if address.Type == preferred {
				return &url.URL{Scheme: "https", Host: net.JoinHostPort(address.Address, strconv.Itoa(port))}, nil
			}
		}
	}
	return nil, apierrors.NewServiceUnavailable(fmt.Sprintf("node %q has no address", node.Name))
}

func (n *Network) agent(name string) (*url.URL, error) {
	node, err := n.nodes.Get(name)
	if err != nil {
		return nil, err
	}
	return AgentURL(node)
}

// ResolveEndpoint picks a ready endpoint of a webhook's or aggregated API's Service.
func (n *Network) ResolveEndpoint(namespace, name string, port int32) (*url.URL, error) {
	if service, err := n.services.Services(namespace).Get(name); err == nil && service.Spec.Type == corev1.ServiceTypeExternalName {
		return proxy.ResolveCluster(n.services, namespace, name, port)
	}
	return proxy.ResolveEndpoint(n.services, n.slices, namespace, name, port)
}

// Aggregated is how the aggregator reaches a pod. It takes only the dialer.
func (n *Network) Aggregated() *http.Transport { return &http.Transport{DialContext: n.dial} }

// WebhookClients leads calls to a webhook's Service to its pods, and away from the user's proxy.
func (n *Network) WebhookClients(inner webhook.AuthenticationInfoResolver) webhook.AuthenticationInfoResolver {
	return &webhook.AuthenticationInfoResolverDelegator{
		ClientConfigForFunc: inner.ClientConfigFor,
		ClientConfigForServiceFunc: func(name, namespace string, port int) (*rest.Config, error) {
			config, err := inner.ClientConfigForService(name, namespace, port)
			if err == nil {
				config.Proxy, config.Dial = direct, n.dial
			}
			return config, err
		},
	}
}

func direct(*http.Request) (*url.URL, error) { return nil, nil }
