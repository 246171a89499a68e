package keeper

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"syscall"
	"time"

	"github.com/coracle/coracle/internal/linux/unixsock"
	"github.com/coracle/coracle/internal/runtime/launch"
)

// Client talks to a node's keeper.
type Client struct{ Layout launch.Layout }

// open makes a request and leaves its connection open.
func (c Client) open(ctx context.Context, req request) (*peer, response, error) {
	conn, err := unixsock.Dial(ctx, c.Layout.Socket())
	if err != nil {
		return nil, response{}, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	p := newPeer(conn)
	res, err := p.call(req)
	if err != nil {
		_ = conn.Close()
	}
	return p, res, err
}

func (c Client) call(ctx context.Context, req request) (State, error) {
	p, res, err := c.open(ctx, req)
	if err != nil {
		return State{}, err
	}
	return res.State, p.conn.Close()
}

// Start starts the container whose launch.Spec is stored. One that cannot start has a StartError.
func (c Client) Start(ctx context.Context, id string) (State, error) {
	return c.call(ctx, request{Op: opStart, ID: id})
}

// Pause starts a process that holds a new PID namespace, in the sandbox's namespaces of these kinds.
func (c Client) Pause(ctx context.Context, sandboxID string, namespaces []string) (State, error) {
	return c.call(ctx, request{Op: opPause, ID: sandboxID, Namespaces: namespaces})
}

// Signal signals a process if it still runs.
func (c Client) Signal(ctx context.Context, id string, signal syscall.Signal) error {
	_, err := c.call(ctx, request{Op: opSignal, ID: id, Signal: signal})
	return err
}

// SetLogLimits applies to running containers too.
func (c Client) SetLogLimits(ctx context.Context, limits LogLimits) error {
	_, err := c.call(ctx, request{Op: opLogLimits, Log: limits})
	return err
}

// Watch is the processes that ran at one moment, and every end since.
type Watch struct {
	Running []State
	peer    *peer
}

// Watch waits for the keeper to listen. It takes over from any earlier Watch.
func (c Client) Watch(ctx context.Context) (*Watch, error) {
	for wait := time.Millisecond; ; wait = min(wait+time.Millisecond, time.Second) {
		p, res, err := c.open(ctx, request{Op: opWatch})
		if err == nil {
			return &Watch{Running: res.Running, peer: p}, nil
		}
		if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ECONNREFUSED) {
			return nil, err
		}
		select {
		case <-ctx.Done():
			return nil, fmt.Errorf("wait for the keeper: %w", ctx.Err())
		case <-time.After(wait):
		}
	}
}

// Next waits for a process to end.
func (w *Watch) Next() (state State, err error) {
	if err := w.peer.in.Decode(&state); err != nil {
		return state, fmt.Errorf("hear from the keeper: %w", err)
	}
	return state, nil
}

// Close ends the watch, and a Next that waits.
func (w *Watch) Close() error { return w.peer.conn.Close() }

// Attachment is a connection to a container's standard streams.
type Attachment struct{ peer *peer }

// Attach connects to a running container.
func (c Client) Attach(ctx context.Context, id string) (*Attachment, error) {
	p, _, err := c.open(ctx, request{Op: opAttach, ID: id})
	if err != nil {
		return nil, err
	}
	return &Attachment{p}, nil
}

// Write sends input.
func (a *Attachment) Write(data []byte) (int, error) {
	if err := a.peer.send(frame{Data: data}); err != nil {
		return 0, err
	}
	return len(data), nil
}

// EndInput says that no more input will come.
func (a *Attachment) EndInput() error { return a.peer.send(frame{End: true}) }

// Resize sets the size of the container's terminal, if it still has one.
func (a *Attachment) Resize(width, height uint16) {
	_ = a.peer.send(frame{Width: width, Height: height})
}

// CopyOutput returns when the container ends, the client is detached, or a write fails.
func (a *Attachment) CopyOutput(stdout, stderr io.Writer) error {
	for {
		var f frame
		if a.peer.in.Decode(&f) != nil {
			return nil
		}
		to := stdout
		if f.Stderr {
			to = stderr
		}
		if _, err := to.Write(f.Data); err != nil {
			return err
		}
	}
}

// Close detaches.
func (a *Attachment) Close() error { return a.peer.conn.Close() }
