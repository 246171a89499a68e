// Package failover keeps a node connected to one of a cluster's servers that works.
//
// A connection's own errors say too little: a server may have vanished with its
// connections open, be frozen while its kernel still answers, or have lost etcd.
// So the server in use is asked whether it is ready, and is left for one that is.
package failover

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"k8s.io/client-go/util/connrotation"
	"k8s.io/klog/v2"

	"github.com/coracle/coracle/internal/network/redial"
)

const (
	// checkEach and answerWithin add up to how long a silent server goes unnoticed.
	checkEach    = 2 * time.Second
	answerWithin = 3 * time.Second
	// pause is the least time between two checks, and between two dials.
	pause = 250 * time.Millisecond
)

// Transport is an HTTP transport that proves who the node is, and trusts the cluster's servers.
type Transport interface {
	http.RoundTripper
	CloseIdleConnections()
}

// Pool sends all requests to one server at a time. It must be run.
type Pool struct {
	servers     func() []string
	checks      Transport
	requests    Transport
	connections *connrotation.Dialer
	doubt       chan struct{}

	mu      sync.Mutex
	current choice
}

// choice is a server, for as long as it is the one in use.
type choice struct {
	address string
	lasts   context.Context
	end     context.CancelFunc
}

// New makes a pool of the HOST:PORT addresses that servers gives at any time. secure adds TLS to a transport.
func New[T Transport](servers func() []string, secure func(*http.Transport) T) *Pool {
	p := &Pool{servers: servers, doubt: make(chan struct{}, 1)}
	p.connections = connrotation.NewDialer(p.dial)
	p.checks = secure(&http.Transport{TLSHandshakeTimeout: answerWithin, DialContext: (&net.Dialer{Timeout: answerWithin}).DialContext})
	p.requests = secure(&http.Transport{DialContext: p.connections.DialContext, ForceAttemptHTTP2: true, IdleConnTimeout: 90 * time.Second})
	p.use("")
	return p
}

// Transport carries a request to the server in use, whatever host its URL names.
func (p *Pool) Transport() http.RoundTripper { return p.requests }

func (p *Pool) chosen() choice {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.current
}

func (p *Pool) use(address string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.current.end != nil {
		p.current.end()
	}
	p.connections.CloseAll()
	p.current.address = address
	p.current.lasts, p.current.end = context.WithCancel(context.Background())
}

// dial waits for a server rather than fail, so that no informer's back-off grows meanwhile.
func (p *Pool) dial(ctx context.Context, network, _ string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, redial.Patience)
	defer cancel()
	for {
		server := p.chosen()
		conn, err := server.dial(ctx, network)
		if err == nil {
			return conn, nil
		}
		select {
		case p.doubt <- struct{}{}:
		default:
		}
		select {
		case <-ctx.Done():
			return nil, err
		case <-server.lasts.Done():
		case <-time.After(pause):
		}
	}
}

func (c choice) dial(ctx context.Context, network string) (net.Conn, error) {
	if c.address == "" {
		return nil, errors.New("no server is ready")
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.lasts, cancel)()
	return redial.Dial(ctx, network, c.address)
}

// Run chooses a server, and another whenever that one fails, until ctx ends. With none ready it stays where it is.
func (p *Pool) Run(ctx context.Context) error {
	defer p.checks.CloseIdleConnections()
	defer p.connections.CloseAll()
	for wasLost := false; ctx.Err() == nil; {
		err := p.review(ctx)
		if lost := err != nil; lost != wasLost && ctx.Err() == nil {
			if wasLost = lost; lost {
				klog.FromContext(ctx).Error(err, "No server is ready; the containers keep running")
			} else {
				klog.FromContext(ctx).Info("A server is ready again", "server", p.chosen().address)
			}
		}
		await(ctx, pause, nil)
		await(ctx, checkEach-pause, p.doubt)
	}
	return nil
}

func await(ctx context.Context, limit time.Duration, sooner <-chan struct{}) {
	select {
	case <-ctx.Done():
	case <-sooner:
	case <-time.After(limit):
	}
}

func (p *Pool) review(ctx context.Context) error {
	current := p.chosen().address
	var fault error
	if current != "" {
		if fault = p.check(ctx, current); fault == nil {
			return nil
		}
	}
	next, err := p.firstReady(ctx, slices.DeleteFunc(slices.Clone(p.servers()), func(s string) bool { return s == current }))
	if next == "" {
		return errors.Join(fault, err)
	}
	if fault != nil {
		klog.FromContext(ctx).Info("Changing servers", "to", next, "because", fault)
	}
	p.use(next)
	return nil
}

// firstReady asks all at once. Each has a head start on the next, in a random order, which spreads the nodes over the servers.
func (p *Pool) firstReady(ctx context.Context, servers []string) (ready string, faults error) {
	rand.Shuffle(len(servers), func(i, j int) { servers[i], servers[j] = servers[j], servers[i] })
	ctx, found := context.WithCancel(ctx)
	defer found()
	var asking sync.WaitGroup
	var mu sync.Mutex
	for i, server := range servers {
		asking.Go(func() {
			await(ctx, time.Duration(i)*pause/2, nil)
			err := p.check(ctx, server)
			mu.Lock()
			defer mu.Unlock()
			if faults = errors.Join(faults, err); err == nil && ready == "" {
				ready = server
				found()
			}
		})
	}
	asking.Wait()
	return ready, faults
}

// check takes a refusal of this node for an answer: every server would give it, and the request that meets it says why.
func (p *Pool) check(ctx context.Context, server string) error {
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+server+"/readyz", nil)
	if err != nil {
		return err
	}
	response, err := p.checks.RoundTrip(request)
	if err != nil {
		return fmt.Errorf("server %s: %w", server, err)
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, 1<<16) // this only lets the connection be used again
	if response.StatusCode >= http.StatusInternalServerError {
		return fmt.Errorf("server %s is not ready: %s", server, response.Status)
	}
	return nil
}
