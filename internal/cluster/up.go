package cluster

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"syscall"
	"time"

	"github.com/coracle/coracle/internal/cluster/control"
	"github.com/coracle/coracle/internal/cluster/machine"
	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/pki"
)

// Up creates the cluster, resumes it, or restarts what has died in it. It
// returns once a pod can be created and will run.
func (c Cluster) Up(ctx context.Context, options Options) error {
	lock, err := c.lock(ctx)
	if err != nil {
		return err
	}
	defer lock.Close()
	described, err := c.Dir.Load()
	if errors.Is(err, fs.ErrNotExist) {
		return c.create(ctx, options)
	} else if err != nil {
		return err
	}
	if err := c.checkLocal(); err != nil {
		return err
	}
	if conflict := options.conflict(described); conflict != "" {
		return fmt.Errorf("cluster %q exists, and %s\nResume it as it is:  %s\nChange its nodes:    %s\nOr start afresh:     %s",
			described.Name, conflict, c.Command("up"), c.Command("node add"), c.Command("delete"))
	}
	changed := options.applySettings(described)
	patience, err := readyPatience()
	if err != nil {
		return err
	}
	running, err := c.look(ctx, patience)
	switch {
	case err != nil:
		return err
	case running != nil && changed:
		return fmt.Errorf("cluster %q is running with other settings for offline mode, time scale or registries; stop it first with: %s",
			described.Name, c.Command("down"))
	case running != nil:
		return c.revive(ctx, described, *running)
	}
	c.Progress.Note("Resuming cluster %q", described.Name)
	return c.start(ctx, described)
}

// create leaves nothing behind if it fails, so the next try may ask for something else.
func (c Cluster) create(ctx context.Context, options Options) (err error) {
	c.settleSimulation(ctx, &options)
	described, err := options.describe(c.Dir.Name())
	if err != nil {
		return err
	}
	if err := checkContainers(described); err != nil {
		return err
	}
	c.Progress.Note("Creating cluster %q", described.Name)
	defer func() {
		if err != nil {
			err = errors.Join(err, c.erase())
		}
	}()
	secrets, err := pki.NewSecrets()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(string(c.Dir), 0o700); err != nil {
		return err
	}
	if err := c.Dir.SaveSecrets(secrets); err != nil {
		return err
	}
	return c.start(ctx, described)
}

func (c Cluster) start(ctx context.Context, described *spec.Cluster) error {
	began := time.Now()
	if err := checkContainers(described); err != nil {
		return err
	}
	if err := c.checkState(described); err != nil {
		return err
	}
	if err := c.renewAuthorities(); err != nil {
		return err
	}
	api, err := c.listen(described)
	if err != nil {
		return err
	}
	defer api.Close()
	if err := c.Dir.Save(described); err != nil {
		return err
	}
	if err = c.launch(ctx, described, api); err == nil {
		err = c.awaitCluster(ctx, described, control.State{}, began)
	}
	if err == nil {
		err = c.publish(described)
	} else if !described.SimulatedOnly {
		err = machine.Explain(ctx, c.Dir.Home(), err)
	}
	if err != nil {
		return errors.Join(err, c.stop())
	}
	return nil
}

func (c Cluster) revive(ctx context.Context, described *spec.Cluster, before control.State) error {
	c.Progress.Note("Cluster %q is running; starting whatever in it is not", described.Name)
	began := time.Now()
	if err := c.checkState(described); err != nil {
		return err
	}
	state, err := control.Ask(ctx, c.Dir, control.Request{Action: control.Revive})
	if err != nil {
		return err
	}
	if err := c.awaitReturn(ctx, described, before, NodeNames(described), began); err != nil {
		return err
	}
	if err := c.awaitCluster(ctx, described, state, time.Time{}); err != nil {
		return err
	}
	return c.publish(described)
}

// listen opens the API's port on the user's machine: the one that it had before, if that is free.
func (c Cluster) listen(described *spec.Cluster) (*net.TCPListener, error) {
	wanted := described.API
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(wanted))
	// The parts of a supervisor that was killed hold the port until the kernel has torn them down.
	for deadline := time.Now().Add(5 * time.Second); errors.Is(err, syscall.EADDRINUSE) && c.Dir.WasKilled() && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
		listener, err = net.ListenTCP("tcp", net.TCPAddrFromAddrPort(wanted))
	}
	if err != nil && wanted.Port() != 0 && !described.FixedAPI {
		c.Progress.Warn("the API moves to another port: %v", err)
		listener, err = net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(wanted.Addr(), 0)))
	}
	if err != nil {
		return nil, fmt.Errorf("serve the API: %w; free that address, or change networking.apiServerPort and apiServerAddress in the config", err)
	}
	described.API = netip.AddrPortFrom(wanted.Addr(), listener.Addr().(*net.TCPAddr).AddrPort().Port())
	return listener, nil
}
