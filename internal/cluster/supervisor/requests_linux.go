package supervisor

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/coracle/coracle/internal/cluster/control"
)

func (s *supervisor) carryOut(ctx context.Context, request control.Request) error {
	switch request.Action {
	case control.Look:
		return nil
	case control.Reload:
		return s.reload(ctx)
	case control.Revive:
		return s.revive(ctx)
	}
	for _, n := range s.allNodes() {
		if n.spec.Name == request.Node {
			return n.carryOut(ctx, request.Action)
		}
	}
	return fmt.Errorf("the supervisor runs no node %q; mend that with: coracle up --name %s", request.Node, s.dir.Name())
}

func (n *node) carryOut(ctx context.Context, action control.Action) error {
	switch action {
	case control.Start:
		n.start(ctx)
	case control.Stop, control.Kill:
		n.stop(action == control.Stop)
	case control.Partition, control.Heal:
		return n.setCable(action == control.Heal)
	default:
		return fmt.Errorf("the running supervisor cannot %q; it may be older than this program, so run down and then up", action)
	}
	return nil
}

func (s *supervisor) reload(ctx context.Context) error {
	cluster, err := s.dir.Load()
	if err != nil {
		return err
	}
	for _, n := range s.allNodes() {
		if _, wanted := cluster.Node(n.spec.Name); wanted {
			continue
		}
		n.stop(false)
		s.mu.Lock()
		s.nodes = slices.DeleteFunc(s.nodes, func(other *node) bool { return other == n })
		s.mu.Unlock()
		err = errors.Join(err, s.fabric.Unplug(n.spec.Index))
	}
	s.addNodes(ctx, cluster)
	return err
}

func (s *supervisor) revive(ctx context.Context) error {
	err := s.reload(ctx)
	for _, p := range s.parts {
		p.revive()
	}
	for _, n := range s.allNodes() {
		n.start(ctx)
		if n.state().Partitioned {
			err = errors.Join(err, n.setCable(true))
		}
	}
	return err
}
