// Package container is the runtime that runs real containers, with libcontainer.
//
// It runs in the agent and prepares everything: namespaces, cgroups, root file
// systems and configurations. The node's keeper starts the containers and is
// their parent, so a new agent finds them running.
package container

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"runtime/debug"
	"sync"
	"sync/atomic"

	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/network/podlink"
	"github.com/coracle/coracle/internal/runtime"
	"github.com/coracle/coracle/internal/runtime/image"
	"github.com/coracle/coracle/internal/runtime/inventory"
	"github.com/coracle/coracle/internal/runtime/keeper"
	"github.com/coracle/coracle/internal/runtime/launch"
)

// Name begins the IDs of this runtime's containers in a pod's status.
const Name = "libcontainer"

// Config is what a Runtime works with.
type Config struct {
	Dir     spec.NodeDir
	Images  Images
	Network Network
	// WholeMachine says that the node is a real machine, whose other processes count as its usage too.
	WholeMachine bool
}

// Images lends a container its image's layers for as long as the directory holder needs them.
type Images interface {
	Hold(nameOrID, holder string) (image.Image, error)
	Release(holder string) error
}

// Network connects sandboxes to the node.
type Network interface {
	Attach(sandboxID string, ns *os.File, ports []podlink.HostPort) (netip.Addr, error)
	Publish(sandboxID string, ports []podlink.HostPort) error
	Detach(sandboxID string) error
}

// Runtime implements runtime.Runtime.
type Runtime struct {
	inventory.Inventory[sandboxOwn, containerOwn]

	layout       launch.Layout
	images       Images
	network      Network
	keeper       keeper.Client
	watch        *keeper.Watch
	podPIDs      atomic.Int64
	wholeMachine bool
	// weighing orders changes to the weight of the burstable class.
	weighing sync.Mutex

	damage    []error
	children  children
	estimator estimator
}

var _ runtime.Runtime = (*Runtime)(nil)

type (
	sandbox   = inventory.Sandbox[sandboxOwn]
	container = inventory.Container[containerOwn]
)

// Open waits for the node's keeper and adopts what an earlier agent left. Call Run next.
func Open(ctx context.Context, config Config) (*Runtime, error) {
	layout := launch.Layout{Node: config.Dir}
	r := &Runtime{layout: layout, images: config.Images, network: config.Network, wholeMachine: config.WholeMachine, keeper: keeper.Client{Layout: layout}}
	var err error
	if r.watch, err = r.keeper.Watch(ctx); err != nil {
		return nil, err
	}
	if err = errors.Join(os.MkdirAll(layout.Live(""), 0o700), makeClassCgroups()); err == nil {
		err = r.adopt(ctx)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open the container runtime: %w", err), r.watch.Close())
	}
	return r, nil
}

// Run follows the containers until ctx ends, and leaves them running.
func (r *Runtime) Run(ctx context.Context) error {
	stop := context.AfterFunc(ctx, func() { _ = r.watch.Close() })
	defer stop()
	for {
		state, err := r.watch.Next()
		if ctx.Err() != nil {
			return nil
		}
		if err != nil {
			return errors.Join(err, r.watch.Close())
		}
		if c, err := r.Container(state.ID); err == nil {
			observe(c, state)
			r.Changed(c.PodUID)
		} else if s, err := r.Sandbox(state.ID); err == nil { // its pause process
			s.MarkStopped()
			r.Changed(s.PodUID)
		}
	}
}

// observe brings a container's status up to what the keeper knows.
func observe(c *container, state keeper.State) {
	if state.StartedAt != 0 {
		c.Own.pid.Store(int64(state.PID))
		c.MarkStarted(state.StartedAt)
	}
	exit := inventory.Exit{At: state.FinishedAt, Code: state.ExitCode, Message: state.StartError}
	switch {
	case state.FinishedAt == 0:
		return
	case state.StartError != "":
		exit.Reason = inventory.StartError
	case state.OOMKilled:
		exit.Reason = inventory.OOMKilled
	case state.Lost:
		exit.Reason = inventory.Unknown
	}
	c.MarkExited(exit)
}

// Version implements runtime.Runtime.
func (r *Runtime) Version(context.Context, string) (*cri.VersionResponse, error) {
	version := "unknown"
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, module := range info.Deps {
			if module.Path == "github.com/opencontainers/runc" {
				version = module.Version[len("v"):]
			}
		}
	}
	return &cri.VersionResponse{RuntimeName: Name, RuntimeVersion: version, RuntimeApiVersion: "v1"}, nil
}

// SetLimits implements runtime.Runtime.
func (r *Runtime) SetLimits(ctx context.Context, limits runtime.Limits) error {
	r.podPIDs.Store(limits.PodPIDs)
	return errors.Join(
		limitAllPods(limits),
		r.keeper.SetLogLimits(ctx, keeper.LogLimits{Size: limits.LogSize, Files: limits.LogFiles}),
	)
}
