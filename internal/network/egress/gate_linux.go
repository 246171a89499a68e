package egress

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/klog/v2"
)

const (
	// dialTimeout ends one attempt. A pod that still waits repeats its SYN, which starts another.
	dialTimeout = 30 * time.Second
	// handshakeTimeout is how long an outside connection waits for the pod to finish its handshake.
	handshakeTimeout = 10 * time.Second
	// maxOpening bounds the sockets that unanswered SYNs can hold.
	maxOpening = 4096
)

// gate holds each connection back until the outside has answered.
type gate struct {
	config Config
	syns   *synTap

	mu      sync.Mutex
	opening map[connection]*attempt
}

type attempt struct {
	far   *net.TCPConn  // set once the outside has accepted; guarded by gate.mu
	taken chan struct{} // closed when far has a new owner
}

func newGate(config Config, syns *synTap) *gate {
	return &gate{config: config, syns: syns, opening: map[connection]*attempt{}}
}

func (g *gate) run(ctx context.Context) {
	var attempts sync.WaitGroup
	defer attempts.Wait()
	for {
		select {
		case <-ctx.Done():
			return
		case opening := <-g.syns.reported:
			g.mu.Lock()
			switch known := g.opening[opening.connection]; {
			case known == nil && len(g.opening) < maxOpening:
				fresh := &attempt{taken: make(chan struct{})}
				g.opening[opening.connection] = fresh
				attempts.Go(func() { g.try(ctx, opening, fresh) })
			case known != nil && known.far != nil:
				g.resend(ctx, opening, accepted) // the listener's queue was full
			}
			g.mu.Unlock()
		}
	}
}

func (g *gate) try(ctx context.Context, opening syn, a *attempt) {
	dialCtx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	far, err := g.config.dial(dialCtx, "tcp4", opening.to)
	if err != nil {
		g.forget(opening.connection, a)
		if mark, answered := refusal(err); answered {
			g.resend(ctx, opening, mark)
		}
		return
	}
	defer g.forget(opening.connection, a)
	g.mu.Lock()
	a.far = far.(*net.TCPConn)
	g.mu.Unlock()
	g.resend(ctx, opening, accepted)
	select {
	case <-a.taken:
	case <-time.After(handshakeTimeout):
	case <-ctx.Done():
	}
}

// refusal gives the pod the error that the outside gave. Silence stays silence.
func refusal(err error) (mark verdict, answered bool) {
	switch {
	case errors.Is(err, unix.ECONNREFUSED), errors.Is(err, unix.ECONNRESET):
		return refused, true
	case errors.Is(err, unix.ENETUNREACH):
		return noNetwork, true
	case errors.Is(err, unix.ETIMEDOUT), errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		return 0, false
	}
	return noHost, true
}

func (g *gate) resend(ctx context.Context, opening syn, mark verdict) {
	if err := g.syns.resend(opening, mark); err != nil {
		klog.FromContext(ctx).Error(err, "Cannot answer an outbound connection", "from", opening.from, "to", opening.to)
	}
}

// forget ends an attempt, unless its connection was taken.
func (g *gate) forget(c connection, a *attempt) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.opening[c] != a {
		return
	}
	if delete(g.opening, c); a.far != nil {
		_ = a.far.Close() // nothing was sent on it
	}
}

// take gives the outside connection that was made for a pod's.
func (g *gate) take(near *net.TCPConn) (*net.TCPConn, error) {
	c := connection{from: near.RemoteAddr().(*net.TCPAddr).AddrPort(), to: near.LocalAddr().(*net.TCPAddr).AddrPort()}
	g.mu.Lock()
	defer g.mu.Unlock()
	a := g.opening[c]
	if a == nil || a.far == nil {
		return nil, fmt.Errorf("no connection to %s waits for %s", c.to, c.from)
	}
	delete(g.opening, c)
	close(a.taken)
	return a.far, nil
}
