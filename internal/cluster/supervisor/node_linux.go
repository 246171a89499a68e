package supervisor

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/coracle/coracle/internal/cluster/control"
	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/linux/cgroup"
	"github.com/coracle/coracle/internal/network/fabric"
)

// shutdownPatience is how long an agent has to stop its pods before the power goes.
const shutdownPatience = 45 * time.Second

var errShutdown = errors.New("the node is shutting down")

// node is a machine that can be switched on and off: a keeper that holds the
// namespaces, and an agent inside them.
type node struct {
	spec          spec.Node
	fabric        *fabric.Fabric
	cgroup        cgroup.Group
	keeper, agent *process

	mu          sync.Mutex
	life        *life // nil until it is first switched on
	plugged     bool
	partitioned bool
}

// life is the time from switching a node on to switching it off.
type life struct {
	// shutDown asks the agent to finish; cut does not wait for it.
	shutDown context.CancelCauseFunc
	cut      context.CancelFunc
	over     chan struct{}
}

func (l *life) on() bool {
	if l == nil {
		return false
	}
	select {
	case <-l.over:
		return false
	default:
		return true
	}
}

func (n *node) state() control.Node {
	n.mu.Lock()
	defer n.mu.Unlock()
	return control.Node{Name: n.spec.Name, On: n.life.on(), Partitioned: n.partitioned}
}

// start switches the node on, unless it is.
func (n *node) start(ctx context.Context) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.life.on() {
		n.keeper.revive()
		n.agent.revive()
		return
	}
	power, cut := context.WithCancel(ctx)
	work, shutDown := context.WithCancelCause(power)
	l := &life{shutDown: shutDown, cut: cut, over: make(chan struct{})}
	n.life = l
	go func() {
		defer close(l.over)
		defer cut()
		n.keeper.keep(work, func() error { return n.boot(power, work) })
	}()
}

// stop switches the node off, and returns once nothing of it runs.
func (n *node) stop(clean bool) {
	n.mu.Lock()
	l := n.life
	n.mu.Unlock()
	if l == nil {
		return
	}
	if clean {
		l.shutDown(errShutdown)
	} else {
		l.cut()
	}
	<-l.over
}

// setCable takes effect now, and holds when the node next boots.
func (n *node) setCable(connected bool) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.partitioned = !connected
	if !n.plugged {
		return nil
	}
	return n.fabric.SetCable(n.spec.Index, connected)
}

// boot runs the node until its keeper dies, or until its agent has followed work to an end.
func (n *node) boot(power, work context.Context) error {
	defer n.clearAway()
	system := n.cgroup.Child("system")
	if err := n.cgroup.Create(); err != nil {
		return err
	}
	if err := errors.Join(n.cgroup.Limit(n.spec.MilliCPU, n.spec.Memory), system.Create()); err != nil {
		return err
	}
	gate, err := NewGate()
	if err != nil {
		return err
	}
	defer gate.Close()

	power, cut := context.WithCancel(power)
	work, end := context.WithCancel(work)
	var agent sync.WaitGroup
	defer agent.Wait()
	defer cut()
	defer end()
	return n.keeper.run(power, launch{
		files: []*os.File{gate.Child},
		attr: syscall.SysProcAttr{
			Cloneflags: unix.CLONE_NEWPID | unix.CLONE_NEWNS | unix.CLONE_NEWNET | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC,
			Pdeathsig:  unix.SIGKILL,
		},
		started: func(pid int) error {
			spaces, err := openNamespaces(pid)
			if err != nil {
				return err
			}
			if err := errors.Join(n.plug(spaces.net), gate.Wait()); err != nil {
				spaces.close()
				return err
			}
			agent.Go(func() {
				defer cut()
				defer spaces.close()
				n.agent.keep(work, func() error { return n.runAgent(work, spaces, system) })
			})
			return system.Add(pid)
		},
	})
}

// runAgent sets no parent-death signal: the agent dies with the keeper, which has one.
func (n *node) runAgent(ctx context.Context, spaces *namespaces, system cgroup.Group) error {
	return n.agent.run(ctx, launch{
		enter:    spaces.enter,
		started:  system.Add,
		patience: shutdownPatience,
		stop: func() os.Signal {
			if errors.Is(context.Cause(ctx), errShutdown) {
				return spec.ShutdownSignal
			}
			return os.Kill
		},
	})
}

func (n *node) plug(network *os.File) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if err := n.fabric.Plug(n.spec.Index, network); err != nil {
		return fmt.Errorf("plug %s in: %w", n.spec.Name, err)
	}
	n.plugged = true
	if n.partitioned {
		return n.fabric.SetCable(n.spec.Index, false)
	}
	return nil
}

// clearAway leaves the node's links to go with its network namespace.
func (n *node) clearAway() {
	n.mu.Lock()
	n.plugged = false
	n.mu.Unlock()
	if err := n.cgroup.Remove(); err != nil {
		log.Printf("clear %s away: %v", n.spec.Name, err)
	}
}
