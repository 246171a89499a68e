package part

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/coracle/coracle/internal/agent/fleet"
	"github.com/coracle/coracle/internal/cluster/control"
	"github.com/coracle/coracle/internal/cluster/controlplane"
	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/filelock"
	"github.com/coracle/coracle/internal/pacing"
)

// standalone stands in for the supervisor, and so answers commands on the control socket.
type standalone struct {
	dir  spec.Dir
	rack *fleet.Rack

	mu    sync.Mutex
	nodes []fleet.Node
}

// Standalone is the whole of a cluster that is SimulatedOnly: its control plane and all its nodes.
func Standalone(ctx context.Context, dir spec.Dir) (err error) {
	if err := filelock.ClaimForLife(dir.Claim()); err != nil {
		return err
	}
	if err := errors.Join(os.RemoveAll(dir.Run()), os.Mkdir(dir.Run(), 0o700)); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir.Run())) }()
	state, err := load(dir)
	if err != nil {
		return err
	}
	config := controlplane.Config{Dir: dir, Cluster: state.cluster, Secrets: state.secrets}
	api, err := net.Listen("tcp", config.Cluster.API.String())
	if err != nil {
		return fmt.Errorf("serve the API: %w", err)
	}
	defer api.Close()
	config.Listeners = []net.Listener{api}
	client, err := state.fleetConfig(func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, config.Cluster.API.String())
	})
	if err != nil {
		return err
	}
	commands, err := control.Listen(dir)
	if err != nil {
		return err
	}
	defer commands.Close()

	group, ctx := errgroup.WithContext(ctx)
	s := &standalone{dir: dir, rack: fleet.NewRack(ctx, fleet.Config{API: client, TimeScale: config.Cluster.TimeScale, OpenShift: config.Cluster.OpenShift})}
	group.Go(func() error { return controlplane.Run(ctx, config) })
	group.Go(s.rack.Wait)
	group.Go(func() error { return upkeep(ctx, dir) })
	group.Go(func() error {
		if err := s.reload(); err != nil {
			return err
		}
		return control.Serve(ctx, commands, func(request control.Request) (control.State, error) {
			err := s.carryOut(request)
			return s.state(), err
		})
	})
	return (pacing.ForControlPlane(state.cluster.Simulated) + pacing.ForSimulated(state.cluster.Simulated)).Around(ctx, group.Wait)
}

func (s *standalone) carryOut(request control.Request) error {
	switch request.Action {
	case control.Look, control.Heal:
		return nil
	case control.Reload:
		return s.reload()
	case control.Revive:
		return errors.Join(s.reload(), s.rack.On(s.allNodes()...))
	case control.Start:
		return s.rack.On(slices.DeleteFunc(s.allNodes(), func(node fleet.Node) bool { return node.Name != request.Node })...)
	case control.Stop, control.Kill:
		s.rack.Off(request.Node, request.Action == control.Stop)
		return nil
	case control.Partition:
		return fmt.Errorf("%s is simulated and has no cable; to the control plane, `node kill` looks the same", request.Node)
	}
	return fmt.Errorf("the running cluster cannot %q; it may be older than this program, so run down and then up", request.Action)
}

// reload switches on the nodes that the stored description has gained. One that it has lost was killed first.
func (s *standalone) reload() error {
	cluster, err := s.dir.Load()
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	known := map[string]bool{}
	for _, node := range s.nodes {
		known[node.Name] = true
	}
	s.nodes = allSimulated(cluster)
	return s.rack.On(slices.DeleteFunc(slices.Clone(s.nodes), func(node fleet.Node) bool { return known[node.Name] })...)
}

func (s *standalone) allNodes() []fleet.Node {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.nodes)
}

func (s *standalone) state() control.State {
	state := control.State{Parts: []control.Part{{Name: spec.Standalone, PID: os.Getpid(), Log: s.dir.Log(spec.Supervisor)}}}
	for _, node := range s.allNodes() {
		state.Nodes = append(state.Nodes, control.Node{Name: node.Name, On: s.rack.IsOn(node.Name), Simulated: true})
	}
	return state
}
