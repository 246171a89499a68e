package container

import (
	"context"
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/klog/v2"

	"github.com/coracle/coracle/internal/runtime/inventory"
	"github.com/coracle/coracle/internal/runtime/keeper"
	"github.com/coracle/coracle/internal/stateformat"
)

// lostCode is the exit code of a container that the node went down under, as containerd reports it.
const lostCode = 255

// adopt reads the records of earlier agents, and clears away what they left half made.
func (r *Runtime) adopt(ctx context.Context) error {
	entries, err := os.ReadDir(r.layout.Kept(""))
	if err != nil {
		return err
	}
	running := map[string]keeper.State{}
	for _, state := range r.watch.Running {
		running[state.ID] = state
	}
	containers, unusable := map[string]*containerRecord{}, map[string]error{}
	for _, entry := range entries {
		id := entry.Name()
		switch rec, err := r.load(id); {
		case errors.Is(err, stateformat.ErrNewer):
			return err
		case rec.Sandbox != nil:
			r.adoptSandbox(ctx, id, rec.Sandbox, running[id])
		case rec.Container != nil:
			containers[id] = rec.Container
		default:
			unusable[id] = err
			if !errors.Is(err, os.ErrNotExist) || running[id].PID != 0 {
				r.damage = append(r.damage, err)
			}
		}
	}
	for id, rec := range containers {
		if err := r.adoptContainer(id, rec, running[id]); err != nil {
			unusable[id] = err
		}
	}
	for id, why := range unusable {
		err := errors.Join(r.keeper.Signal(ctx, id, unix.SIGKILL), r.network.Detach(id), r.discard(id))
		klog.FromContext(ctx).Info("Discarded an unfinished sandbox or container", "id", id, "why", why, "err", err)
	}
	if err := r.removeStrayCgroups(); err != nil {
		klog.FromContext(ctx).Error(err, "Could not remove the cgroups of earlier pods")
	}
	return r.weighBurstable()
}

// Damage lists the records that Open could not read. Their containers were ended and removed.
func (r *Runtime) Damage() []error { return r.damage }

func (r *Runtime) adoptSandbox(ctx context.Context, id string, rec *sandboxRecord, pause keeper.State) {
	s := newSandbox(id, *rec, pause.PID)
	if _, err := os.Stat(r.readyMark(id)); err != nil || s.Own.sharesPIDs() && pause.PID == 0 {
		s.MarkStopped()
	} else if err := r.republish(id, rec); err != nil {
		klog.FromContext(ctx).Error(err, "Could not restore a pod's host ports", "sandbox", id)
	}
	r.AddSandbox(s)
}

// republish is for a real machine, where a firewall's reload may have flushed the host ports.
func (r *Runtime) republish(id string, rec *sandboxRecord) error {
	ports, err := hostPorts(rec.Config.GetPortMappings())
	if err != nil || len(ports) == 0 {
		return err
	}
	return r.network.Publish(id, ports)
}

func (r *Runtime) adoptContainer(id string, rec *containerRecord, state keeper.State) error {
	s, err := r.Sandbox(rec.SandboxID)
	if err != nil {
		return err
	}
	if state.PID == 0 {
		if state, err = r.lastState(id); err != nil {
			return err
		}
	}
	c := newContainer(s, rec.Status)
	observe(c, state)
	return r.AddContainer(c)
}

// lastState is how a container that does not run now ended.
func (r *Runtime) lastState(id string) (keeper.State, error) {
	state, err := keeper.Recorded(r.layout, id)
	switch {
	case err != nil || state.FinishedAt != 0:
		return state, err
	case state.StartedAt == 0:
		return state, errors.New("it was never started")
	}
	state.FinishedAt, state.ExitCode, state.Lost = time.Now().UnixNano(), lostCode, true
	_ = keeper.Record(r.layout, state) // at worst, the next agent gives it a later end
	return state, nil
}

func newSandbox(id string, rec sandboxRecord, pausePID int) *sandbox {
	s := inventory.NewSandbox[sandboxOwn](id, rec.Config, rec.CreatedAt, rec.Address)
	s.Own.pausePID = pausePID
	s.Own.record.Store(&rec)
	return s
}
