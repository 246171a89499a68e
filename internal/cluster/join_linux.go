package cluster

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"os/signal"
	"strings"

	"github.com/coracle/coracle/internal/agent/server"
	"github.com/coracle/coracle/internal/cluster/machine"
	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/cluster/supervisor"
	"github.com/coracle/coracle/internal/enrol"
	"github.com/coracle/coracle/internal/filelock"
	"github.com/coracle/coracle/internal/network/overlay"
)

// Join makes the machine a node, or resumes as one, and runs it until ctx ends. Its containers run on after that.
func (m Machine) Join(ctx context.Context, o JoinOptions) error {
	if err := checkJoining(); err != nil {
		return err
	}
	if err := machine.Check(ctx, m.Dir.Home()); err != nil {
		return err
	}
	leaving, stop := signal.NotifyContext(context.Background(), spec.ShutdownSignal)
	defer stop()
	if err := m.claim(); err != nil {
		return err
	}
	member, err := m.enrol(ctx, o)
	if err != nil {
		m.removeIfUnused()
		return err
	}
	if err := m.warnOfFirewalls(member.Grant()); err != nil {
		return err
	}
	if err := installProgram(m.Dir); err != nil {
		return fmt.Errorf("copy the program into %s: %w", m.Dir, err)
	}
	m.Progress.Note("Running until interrupted, which leaves the containers running. Undo it all with: %s", m.command("leave"))
	return supervisor.RunMachine(ctx, leaving, m.Dir, member.Grant().Name, o.Output)
}

func (m Machine) command(words string) string { return Cluster{Dir: m.Dir}.Command(words) }

func checkJoining() error {
	if os.Geteuid() != 0 {
		return errors.New("a node changes the machine's network, which needs root; run the command with sudo")
	}
	return nil
}

// claim keeps a second join, or a leave, away until this process ends.
func (m Machine) claim() error {
	if err := os.MkdirAll(string(m.Dir), 0o700); err != nil {
		return fmt.Errorf("use %s for Coracle's state: %w; set CORACLE_HOME to a directory that you can write to", m.Dir.Home(), err)
	}
	if pid, claimed, err := filelock.Claimant(m.Dir.Claim()); err != nil {
		return err
	} else if claimed {
		return fmt.Errorf("coracle join is running already, as process %d", pid)
	}
	return filelock.ClaimForLife(m.Dir.Claim())
}

// removeIfUnused leaves no trace of a join that got nowhere. A directory with more than the claim in it stays.
func (m Machine) removeIfUnused() {
	if entries, err := os.ReadDir(string(m.Dir)); err == nil && len(entries) == 1 {
		_ = m.removeState() // the error that led here matters more
	}
}

func (m Machine) network(grant enrol.Grant) overlay.Config {
	return overlay.Config{Plan: grant.Network, Address: grant.Address, Pods: grant.PodRange, Record: m.Dir.NetworkRecord()}
}

// checkPorts finds what would keep the agent of a new node from starting.
func checkPorts(address netip.Addr) error {
	api, err := net.Listen("tcp4", netip.AddrPortFrom(address, server.Port).String())
	if err != nil {
		return fmt.Errorf("the node's API needs TCP port %d: %w; is a kubelet running here?", server.Port, err)
	}
	return api.Close()
}

func (m Machine) warnOfFirewalls(grant enrol.Grant) error {
	chains, err := overlay.Firewalls()
	if len(chains) > 0 {
		m.Progress.Warn("this machine's firewall drops what it does not know (%s), and Coracle leaves it alone. Pods have no network unless it allows:\n"+
			"  in, from the other machines: UDP port %d and TCP port %d\n  in, out and forwarded: all from and to %s",
			strings.Join(chains, ", "), overlay.Port, server.Port, grant.Network.Pods)
	}
	return err
}

// loadSettings returns empty settings if there are none.
func (m Machine) loadSettings() (*spec.Machine, error) {
	settings, err := m.Dir.LoadMachine()
	if errors.Is(err, fs.ErrNotExist) {
		return new(spec.Machine), nil
	}
	return settings, err
}
