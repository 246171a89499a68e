// Package keeper is the parent of a node's containers, and the agent's way to
// reach it. The keeper starts them, writes their logs, holds their terminals
// and records how they ended, so that they outlive the agent.
//
// It runs before the Kubernetes packages load, and imports none.
package keeper

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	_ "github.com/opencontainers/cgroups/devices" // enforces the containers' device rules
	"golang.org/x/sys/unix"

	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/linux/unixsock"
	"github.com/coracle/coracle/internal/runtime/launch"
)

type keeper struct {
	layout    launch.Layout
	reaper    *reaper
	logLimits atomic.Pointer[LogLimits]
	// starts is held for reading by each start, so that a new agent can wait out those of the last.
	starts sync.RWMutex
	// agentSince is the turn of the present agent's first connection. starts guards it.
	agentSince uint64
	// slots bounds the starts under way. More would only share the same processors.
	slots chan struct{}

	mu      sync.Mutex
	running map[string]*process
	watcher *peer
}

// Run keeps a node's containers until ctx ends. It reaps every child of the
// process, which must therefore start no others, and should end when Run returns.
func Run(ctx context.Context, dir spec.NodeDir) error {
	k := &keeper{
		layout:  launch.Layout{Node: dir},
		reaper:  newReaper(),
		slots:   make(chan struct{}, 4+2*runtime.NumCPU()),
		running: map[string]*process{},
	}
	k.logLimits.Store(new(LogLimits))
	listener, err := unixsock.Listen(k.layout.Socket())
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	go k.reaper.run(ctx)
	for turn := uint64(0); ; turn++ {
		conn, err := listener.Accept()
		switch {
		case ctx.Err() != nil:
			return nil
		case err != nil: // out of files or memory: ending would take the containers along
			slog.Error("Accept a request", "err", err)
			time.Sleep(time.Second)
		default:
			go k.serve(newPeer(conn), turn)
		}
	}
}

func (k *keeper) serve(p *peer, turn uint64) {
	defer p.conn.Close()
	var req request
	err := p.in.Decode(&req)
	if err == nil {
		switch req.Op {
		case opWatch:
			err = k.watch(p, turn)
		case opAttach:
			err = k.attach(p, req.ID)
		default:
			err = p.send(k.answer(req, turn))
		}
	}
	if err != nil {
		slog.Error("Serve a request", "op", req.Op, "id", req.ID, "err", err)
	}
}

func (k *keeper) answer(req request, turn uint64) (res response) {
	switch req.Op {
	case opStart:
		res.State = k.start(req.ID, turn, k.startContainer)
	case opPause:
		res.State = k.start(req.ID, turn, func(p *process) error { return k.startPause(p, req.Namespaces) })
	case opSignal:
		if p := k.find(req.ID); p != nil {
			if err := p.signal(req.Signal); err != nil {
				res.Error = fmt.Sprintf("send %s: %v", unix.SignalName(req.Signal), err)
			}
		}
	case opLogLimits:
		k.logLimits.Store(&req.Log)
	default:
		res.Error = fmt.Sprintf("the keeper does not know the request %q", req.Op)
	}
	return res
}

func (k *keeper) find(id string) *process {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.running[id]
}

// watch tells the agent what runs now, and makes it the one to hear of exits until it hangs up.
func (k *keeper) watch(p *peer, turn uint64) error {
	p.sending.Lock() // no exit may overtake the list
	k.starts.Lock()
	k.mu.Lock()
	var res response
	for _, process := range k.running {
		res.Running = append(res.Running, process.state)
	}
	k.watcher, k.agentSince = p, turn
	k.mu.Unlock()
	k.starts.Unlock()
	err := p.out.Encode(res)
	p.sending.Unlock()
	if err == nil {
		_, _ = p.conn.Read(make([]byte, 1))
	}
	return err
}

// peer is one end of a connection between the keeper and the agent.
type peer struct {
	conn    net.Conn
	in      *json.Decoder
	out     *json.Encoder
	sending sync.Mutex
}

func newPeer(conn net.Conn) *peer {
	return &peer{conn: conn, in: json.NewDecoder(conn), out: json.NewEncoder(conn)}
}

func (p *peer) send(value any) error {
	p.sending.Lock()
	defer p.sending.Unlock()
	return p.out.Encode(value)
}

// call sends a request and reads its response.
func (p *peer) call(req request) (res response, err error) {
	if err = p.send(req); err == nil {
		err = p.in.Decode(&res)
	}
	switch {
	case err != nil:
		return res, fmt.Errorf("ask the keeper to %s: %w", req.Op, err)
	case res.Error != "":
		return res, errors.New(res.Error)
	}
	return res, nil
}
