// Package supervisor is the process that a running cluster hangs from. It
// holds the fabric and the API's listeners, so they outlast any other part,
// and restarts the parts that die.
//
// It runs before the Kubernetes packages load, and imports none.
package supervisor

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/coracle/coracle/internal/cluster/control"
	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/filelock"
	"github.com/coracle/coracle/internal/linux/cgroup"
	"github.com/coracle/coracle/internal/linux/netns"
	"github.com/coracle/coracle/internal/linux/overlay"
	"github.com/coracle/coracle/internal/network/fabric"
)

// stopPatience is how long a part has to end when the cluster stops.
const stopPatience = 3 * time.Second

type supervisor struct {
	dir    spec.Dir
	fabric *fabric.Fabric
	cgroup cgroup.Group

	parts   []*process
	running sync.WaitGroup

	mu    sync.Mutex // guards nodes
	nodes []*node
}

// Run runs the cluster until ctx ends. api is the API's listener in the user's
// network. gate hears when the control socket is open.
func Run(ctx context.Context, dir spec.Dir, api, gate *os.File) error {
	// Until the claim is taken, the next command cannot tell that this process exists, and would start another.
	if abandoned(gate) {
		return errors.New("the command that started the cluster was interrupted")
	}
	if err := filelock.ClaimForLife(dir.Claim()); err != nil {
		return Report(gate, err)
	}
	ctx, stop := context.WithCancel(ctx)
	s := &supervisor{dir: dir}
	listener, err := s.start(ctx, api)
	if Report(gate, err) == nil {
		err = control.Serve(ctx, listener, func(request control.Request) (control.State, error) {
			err := s.carryOut(ctx, request)
			return s.state(), err
		})
	}
	stop()
	for _, n := range s.allNodes() {
		n.stop(false)
	}
	s.running.Wait()
	return errors.Join(err, RemoveCgroup(dir), os.RemoveAll(dir.Run()))
}

// abandoned says whether nobody waits at the gate any more.
func abandoned(gate *os.File) bool {
	asked := []unix.PollFd{{Fd: int32(gate.Fd())}}
	_, err := unix.Poll(asked, 0)
	return err == nil && asked[0].Revents&unix.POLLERR != 0
}

func (s *supervisor) start(ctx context.Context, api *os.File) (net.Listener, error) {
	cluster, err := s.dir.Load()
	if err != nil {
		return nil, err
	}
	if err := errors.Join(os.RemoveAll(s.dir.Run()), os.Mkdir(s.dir.Run(), 0o700)); err != nil {
		return nil, err
	}
	// The parts inherit the scope, which also keeps them from ending with the user's terminal.
	if err := cgroup.EnterScope(ctx, s.dir.CgroupName(), "Coracle cluster "+cluster.Name); err != nil {
		log.Print(err)
	}
	if s.fabric, err = fabric.New(cluster.Network); err != nil {
		return nil, err
	}
	inside, err := listenInside(s.fabric.NS(), cluster)
	if err != nil {
		return nil, err
	}
	inFabric := func() error { return join(s.fabric.NS()) }
	s.keep(ctx, spec.ControlPlane, launch{enter: inFabric, files: []*os.File{api, inside}})
	if s.cgroup, err = createCgroup(s.dir); err != nil {
		return nil, err
	}
	s.addNodes(ctx, cluster)
	s.keep(ctx, spec.Host, launch{files: []*os.File{s.fabric.NS()}})
	if cluster.Simulated > 0 {
		s.keep(ctx, spec.Simulated, launch{enter: inFabric})
	}
	// Otherwise only the first pod would show that the home's file system does not serve.
	if err := overlay.Try(s.dir.Run()); err != nil {
		return nil, err
	}
	return control.Listen(s.dir)
}

func listenInside(fabricNS *os.File, cluster *spec.Cluster) (file *os.File, err error) {
	err = netns.Do(fabricNS, func() error {
		listener, err := net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(cluster.InsideAPI()))
		if err != nil {
			return fmt.Errorf("listen for the API inside the cluster: %w", err)
		}
		defer listener.Close()
		file, err = listener.File()
		return err
	})
	return file, err
}

// keep runs a part that belongs to no node.
func (s *supervisor) keep(ctx context.Context, name string, l launch) {
	l.attr.Pdeathsig = syscall.SIGKILL
	l.stop, l.patience = func() os.Signal { return syscall.SIGTERM }, stopPatience
	p := newProcess(s.dir, name, "")
	s.parts = append(s.parts, p)
	s.running.Go(func() { p.keep(ctx, func() error { return p.run(ctx, l) }) })
}

func (s *supervisor) allNodes() []*node {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.nodes)
}

func (s *supervisor) addNodes(ctx context.Context, cluster *spec.Cluster) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, wanted := range cluster.Nodes {
		if slices.ContainsFunc(s.nodes, func(n *node) bool { return n.spec.Name == wanted.Name }) {
			continue
		}
		n := &node{
			spec: wanted, fabric: s.fabric, cgroup: s.cgroup.Child(NodeCgroup(wanted)),
			keeper: newProcess(s.dir, spec.Keeper, wanted.Name), agent: newProcess(s.dir, spec.Agent, wanted.Name),
		}
		s.nodes = append(s.nodes, n)
		n.start(ctx)
	}
}

// NodeCgroup names a node's cgroup. The prefix keeps a node called "tasks" clear of the kernel's files.
func NodeCgroup(n spec.Node) string { return "node-" + n.Name }

func (s *supervisor) state() control.State {
	state := control.State{Parts: []control.Part{{Name: spec.Supervisor, PID: os.Getpid(), Log: s.dir.Log(spec.Supervisor)}}}
	for _, p := range s.parts {
		state.Parts = append(state.Parts, p.state())
	}
	for _, n := range s.allNodes() {
		state.Parts = append(state.Parts, n.keeper.state(), n.agent.state())
		state.Nodes = append(state.Nodes, n.state())
	}
	return state
}
