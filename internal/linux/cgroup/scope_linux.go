package cgroup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	systemd "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"
	"github.com/opencontainers/cgroups"

	"github.com/coracle/coracle/internal/linux/rootless"
)

const (
	// ownLeaf holds a scope's own processes, since a cgroup that holds any cannot hand out controllers.
	ownLeaf       = "coracle.own"
	scopePatience = 20 * time.Second
)

// managerSocket is a way to reach systemd: through a bus, or directly.
type managerSocket struct {
	path string
	bus  bool
}

// managerSockets are those that exist of the systemd that serves the caller.
func managerSockets() []managerSocket {
	sockets := []managerSocket{{"/run/dbus/system_bus_socket", true}, {"/run/systemd/private", false}}
	if uid := rootless.Owner(); uid != 0 {
		dir := "/run/user/" + strconv.Itoa(uid)
		sockets = []managerSocket{{dir + "/bus", true}, {dir + "/systemd/private", false}}
	}
	if !cgroups.PathExists(sockets[1].path) { // a bus can run without systemd
		return nil
	}
	return slices.DeleteFunc(sockets, func(s managerSocket) bool { return !cgroups.PathExists(s.path) })
}

// HasManager says whether a systemd runs that the caller can ask for a cgroup.
func HasManager() bool { return len(managerSockets()) > 0 }

// EnterScope moves the caller into a cgroup that systemd delegates to it, and that Base
// then returns. It goes with its last process. Without v2 or systemd, nothing happens.
func EnterScope(ctx context.Context, name, description string) (err error) {
	if !cgroups.IsCgroup2UnifiedMode() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, scopePatience)
	defer cancel()
	unit := fmt.Sprintf("%s-%d.scope", name, os.Getpid())
	for _, socket := range managerSockets() {
		var manager *systemd.Conn
		if manager, err = systemd.NewConnection(func() (*dbus.Conn, error) { return socket.dial(ctx) }); err == nil {
			err = enter(ctx, manager, unit, description)
			manager.Close()
			break
		}
	}
	if err != nil {
		return fmt.Errorf("ask systemd for a cgroup: %w", err)
	}
	return nil
}

func (s managerSocket) dial(ctx context.Context) (*dbus.Conn, error) {
	conn, err := dbus.Dial("unix:path="+s.path, dbus.WithContext(ctx))
	if err != nil {
		return nil, err
	}
	if err = conn.Auth([]dbus.Auth{dbus.AuthExternal(strconv.Itoa(rootless.Owner()))}); err == nil && s.bus {
		err = conn.Hello()
	}
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}

func enter(ctx context.Context, manager *systemd.Conn, unit, description string) error {
	done := make(chan string, 1)
	_, err := manager.StartTransientUnitContext(ctx, unit, "fail", []systemd.Property{
		systemd.PropDescription(description), systemd.PropPids(uint32(os.Getpid())),
		{Name: "Delegate", Value: dbus.MakeVariant(true)},
		{Name: "TasksMax", Value: dbus.MakeVariant(^uint64(0))},
		{Name: "CollectMode", Value: dbus.MakeVariant("inactive-or-failed")},
	}, done)
	if err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case result := <-done:
		scope, err := ownUnified()
		if err != nil || filepath.Base(scope) != unit {
			return errors.Join(fmt.Errorf("its job for %s ended as %q, and left this process in %s", unit, result, scope), err)
		}
		leaf := Group{unified: filepath.Join(scope, ownLeaf)}
		if err := os.Mkdir(leaf[unified], 0o755); err != nil {
			return err
		}
		return leaf.Add(os.Getpid())
	}
}
