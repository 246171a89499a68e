package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/nftables"
	"github.com/vishvananda/netlink"
	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/internal/cluster/supervisor"
	"github.com/coracle/coracle/internal/network/iface"
	it "github.com/coracle/coracle/internal/runtime/image/imagetest"
	"github.com/coracle/coracle/test/rig"
)

// stateOf describes all of a host that joining could change, but for its cgroups.
func stateOf(t *testing.T, host *rig.Host) map[string]string {
	t.Helper()
	var images []struct{ Names []string }
	it.Check(t, json.Unmarshal([]byte(host.Run(t, "coracle", "image", "list", "-o", "json")), &images))
	state := map[string]string{"images": fmt.Sprint(images)}
	var network string
	it.Check(t, host.Do(func() (err error) {
		network, err = os.Readlink("/proc/thread-self/ns/net")
		return errors.Join(err, noteNetwork(state), noteSysctls(state))
	}))
	processes, _ := filepath.Glob("/proc/[0-9]*")
	for _, process := range processes {
		if in, _ := os.Readlink(process + "/ns/net"); in == network {
			words, _ := os.ReadFile(process + "/cmdline")
			state["process "+process] = string(words)
		}
	}
	mounts, err := os.ReadFile("/proc/self/mountinfo")
	it.Check(t, err)
	for mount := range strings.Lines(string(mounts)) {
		if strings.Contains(mount, string(host.Home())) {
			state["mount "+mount] = ""
		}
	}
	it.Check(t, filepath.WalkDir(string(host.Home()), func(path string, _ fs.DirEntry, err error) error {
		if state["file "+path] = ""; path == host.Home().Images() {
			return filepath.SkipDir
		}
		return err
	}))
	return state
}

func noteNetwork(state map[string]string) error {
	links, linksErr := netlink.LinkList()
	for _, link := range links {
		state["link "+link.Attrs().Name] = fmt.Sprint(link.Attrs().MTU)
	}
	addrs, addrsErr := netlink.AddrList(nil, netlink.FAMILY_V4)
	for _, addr := range addrs {
		state["address "+addr.String()] = ""
	}
	routes, routesErr := netlink.RouteListFiltered(netlink.FAMILY_V4, &netlink.Route{}, netlink.RT_FILTER_TABLE)
	for _, route := range routes {
		state[fmt.Sprint("route ", route.Dst, route.Table)] = fmt.Sprint(route.Gw, route.LinkIndex)
	}
	tables, tablesErr := new(nftables.Conn).ListTables()
	for _, table := range tables {
		state["table "+table.Name] = fmt.Sprint(table.Family, table.Use)
	}
	return errors.Join(linksErr, addrsErr, routesErr, tablesErr)
}

func noteSysctls(state map[string]string) error {
	return filepath.WalkDir("/proc/sys/net", func(path string, _ fs.DirEntry, err error) error {
		// Zero is left out, since those of a module appear when it loads.
		value, _ := os.ReadFile(path)
		if loaded := strings.Contains(path, "/netfilter/") || strings.Contains(path, "/bridge/"); loaded && !strings.HasSuffix(path, "liberal") || string(value) == "0\n" {
			return err
		}
		state["sysctl "+path] = string(value)
		return err
	})
}

func compareStates(t *testing.T, before, after map[string]string) {
	t.Helper()
	if diff := cmp.Diff(before, after); diff != "" {
		t.Errorf("the host has changed:\n%s", diff)
	}
}

func leaveAndCompare(t *testing.T, node *machine) (said string) {
	t.Helper()
	group, err := supervisor.Cgroup(node.Home().Machine(node.Name))
	it.Check(t, err)
	if cmp.Equal(node.before, stateOf(t, node.Host)) {
		t.Fatal("the comparison does not see what joining has changed")
	}
	out, err := node.Command("coracle", "leave").CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	<-node.Ended()
	compareStates(t, node.before, stateOf(t, node.Host))
	for _, dir := range group {
		if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("cgroup %s is left (%v)", dir, err)
		}
	}
	return string(out)
}

// newAddress moves a node to a new address of its host.
func (m *machines) newAddress(t *testing.T) {
	node, address := m.nodes[1], netip.MustParseAddr("192.0.2.101")
	node.Kill()
	old := stateOf(t, node.Host)
	it.Check(t, node.Do(func() error { _, err := iface.Up("eth0", address); return err }))
	for key, value := range stateOf(t, node.Host) {
		if _, had := old[key]; !had && strings.Contains(key, address.String()) {
			node.before[key] = value
		}
	}
	m.network.Route(t, netip.PrefixFrom(address, 32), node.Host)
	refused(t, node.Host, "needs a token to change it", "join", "--address", address.String())
	node.Address, node.Process = address, node.Start("coracle", "join", m.api().url(6443), "--token", m.token, "--address", address.String())
	m.awaitKubectl(t, address.String(), "get", "node", node.Hostname, "-o", "jsonpath={.status.addresses}")
	m.awaitAnswers(t, m.nodes, m.nodes)
}

func (m *machines) leave(t *testing.T) {
	leaveAndCompare(t, m.nodes[1])
	if names := m.kubectl(t, "get", "nodes", "-o", "name"); names != "node/node0\nnode/node2" {
		t.Errorf("the nodes are:\n%s", names)
	}
	awaitText(t, "1 route", func() (peers string, err error) {
		err = m.nodes[0].Do(func() error {
			routes, err := netlink.RouteList(nil, netlink.FAMILY_V4)
			count := 0
			for _, route := range routes {
				if route.Flags&int(netlink.FLAG_ONLINK) != 0 {
					count++
				}
			}
			peers = fmt.Sprint(count, " route to other nodes")
			return err
		})
		return peers, err
	})

	// A node that was deleted needs a token to come back, and may be given another range.
	removed := m.nodes[2]
	removed.Kill()
	m.kubectl(t, "delete", "node", removed.Hostname)
	m.kubectl(t, "delete", "pods", "--field-selector", "spec.nodeName="+removed.Hostname, "--force")
	awaitText(t, "removed from the cluster", func() (string, error) {
		p := removed.Start("coracle", "join")
		defer p.Kill()
		awaitText(t, "\n", func() (string, error) { return p.Output(), nil })
		return p.Output(), nil
	})
	removed.Process = removed.Start("coracle", "join", m.api().url(6443), "--token", m.api().Run(t, "coracle", "token", "create"))
	m.awaitNode(t, removed, corev1.ConditionTrue)
	rest := []*machine{m.nodes[0], removed}
	m.awaitAnswers(t, rest, rest)
	leaveAndCompare(t, removed)

	m.nodes[0].Kill()
	for _, server := range m.servers {
		server.Kill()
	}
	if said := leaveAndCompare(t, m.nodes[0]); !strings.Contains(said, "kubectl delete node node0") {
		t.Errorf("with no server, leave said:\n%s", said)
	}
}
