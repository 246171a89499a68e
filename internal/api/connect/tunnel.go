package connect

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// dial connects to a pod or to any other address. A server on a real machine is
// not on the pods' network, so the pod's agent makes the connection for it.
func (n *Network) dial(ctx context.Context, network, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	to, err := netip.ParseAddrPort(address)
	// Simulated nodes take their addresses from 240.0.0.0/4. The machine's default route must not carry them off.
	if err == nil && netip.PrefixFrom(netip.AddrFrom4([4]byte{240}), 4).Contains(to.Addr()) {
		return nil, fmt.Errorf("dial %s: that is a simulated pod, in which nothing runs", to)
	}
	if err != nil || !n.joinedPods.Contains(to.Addr()) {
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	nodes, err := n.nodes.List(labels.Everything())
	if err != nil {
		return nil, err
	}
	for _, node := range nodes {
		if pods, err := netip.ParsePrefix(node.Spec.PodCIDR); err == nil && pods.Contains(to.Addr()) {
			conn, err := n.tunnel(ctx, node, to)
			if err != nil {
				return nil, fmt.Errorf("dial %s through node %s: %w", to, node.Name, err)
			}
			return conn, nil
		}
	}
	return nil, fmt.Errorf("dial %s: no node has that address in its pod range", to)
}

func (n *Network) tunnel(ctx context.Context, node *corev1.Node, to netip.AddrPort) (net.Conn, error) {
	agent, err := AgentURL(node)
	if err != nil {
		return nil, err
	}
	var conn net.Conn
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(got httptrace.GotConnInfo) { conn = got.Conn }})
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, agent.JoinPath("tunnel", to.String()).String(), nil)
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"tcp"}}
	response, err := n.Agents.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode == http.StatusSwitchingProtocols {
		return tunnelled{Conn: conn, from: response.Body}, nil
	}
	defer response.Body.Close()
	reason, _ := io.ReadAll(io.LimitReader(response.Body, 1024)) // the status says enough without it
	return nil, errors.New(response.Status + ": " + string(reason))
}

// tunnelled reads through the response's body, which may hold the pod's first bytes already.
type tunnelled struct {
	net.Conn
	from io.Reader
}

func (t tunnelled) Read(p []byte) (int, error) { return t.from.Read(p) }
