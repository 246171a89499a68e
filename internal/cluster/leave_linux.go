package cluster

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/cluster/supervisor"
	"github.com/coracle/coracle/internal/enrol"
	"github.com/coracle/coracle/internal/filelock"
	"github.com/coracle/coracle/internal/network/overlay"
	"github.com/coracle/coracle/internal/runtime/image"
)

const (
	// endPatience covers an agent's shutdown.
	endPatience = time.Minute
	// farewellPatience is how long the servers have to delete the Node.
	farewellPatience = 20 * time.Second
)

// Leave stops the node's pods and removes all that joining added. If it is cut short, it can be repeated.
func (m Machine) Leave(ctx context.Context) error {
	if _, err := os.Stat(string(m.Dir)); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("this machine has not joined a cluster: there is no %s; give leave the same user, CORACLE_HOME and --name as join", m.Dir)
	}
	if err := checkJoining(); err != nil {
		return err
	}
	if err := endClaimant(m.Dir.Claim(), endPatience, spec.ShutdownSignal, syscall.SIGKILL); err != nil {
		return fmt.Errorf("stop coracle join: %w", err)
	}
	if err := m.claim(); err != nil {
		return fmt.Errorf("%w; if a service manager restarts it, stop the service first", err)
	}
	if err := m.dismantle(); err != nil {
		return err
	}
	m.Progress.Step("The containers have stopped, and the network is as it was")
	m.deleteNode(ctx)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if err := errors.Join(m.removeState(), removeCaches(ctx, m.Dir.Home())); err != nil {
		return err
	}
	m.Progress.Step("The node's credentials and files are gone")
	if err := syscall.Rmdir(spec.LocalVolumesPath); errors.Is(err, syscall.ENOTEMPTY) {
		m.Progress.Note("The data of persistent volumes is still in %s; delete it if you do not need it", spec.LocalVolumesPath)
	}
	return nil
}

// dismantle ends the keeper, which takes every container and mount along, and undoes the network.
func (m Machine) dismantle() error {
	if err := endClaimant(m.Dir.KeeperClaim(), endPatience, syscall.SIGKILL); err != nil {
		return fmt.Errorf("stop the node's keeper: %w", err)
	}
	// Removing the cgroup waits for the last of them.
	if err := supervisor.RemoveCgroup(m.Dir); err != nil {
		return err
	}
	if err := overlay.Remove(m.Dir.NetworkRecord()); err != nil {
		return err
	}
	return os.RemoveAll(m.Dir.NetworkRecord())
}

// deleteNode only warns, since a machine must be able to leave a cluster that has gone.
func (m Machine) deleteNode(ctx context.Context) {
	member, err := enrol.Open(string(m.Dir))
	if errors.Is(err, fs.ErrNotExist) {
		return
	}
	name := "NAME"
	if err == nil {
		ctx, cancel := context.WithTimeout(ctx, farewellPatience)
		defer cancel()
		name, err = member.Grant().Name, member.Leave(ctx)
	}
	if err != nil {
		m.Progress.Warn("the cluster still has the node: %v\nRemove it there with: kubectl delete node %s", err, name)
	} else {
		m.Progress.Step("Node %s is deleted", name)
	}
}

func (m Machine) removeState() error {
	if err := os.RemoveAll(string(m.Dir)); err != nil {
		return err
	}
	_ = os.Remove(filepath.Dir(string(m.Dir))) // unless it has another node's
	return nil
}

// removeCaches removes the copy of the program and the pulled images, unless clusters of the same home share them.
func removeCaches(ctx context.Context, home spec.Home) error {
	if others, err := Names(home); len(others) > 0 || err != nil {
		return err
	}
	if lock, err := filelock.Wait(ctx, home.Programs(), func() {}); err == nil {
		if err := errors.Join(os.RemoveAll(home.Programs()), lock.Close()); err != nil {
			return err
		}
	}
	if _, err := os.Stat(home.Images()); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	store, err := image.Open(home.Images())
	if err != nil {
		return err
	}
	images, err := store.List()
	for _, i := range images {
		err = errors.Join(err, store.RemovePulled(i.ID))
	}
	return err
}
