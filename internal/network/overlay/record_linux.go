package overlay

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/vishvananda/netlink"

	"github.com/coracle/coracle/internal/atomicfile"
	"github.com/coracle/coracle/internal/network/addressing"
	"github.com/coracle/coracle/internal/network/iface"
)

const (
	sysctlRoot = "/proc/sys/net/"
	forwarding = "ipv4/ip_forward"
	// liberalTracking is what the Service proxy sets.
	liberalTracking = "netfilter/nf_conntrack_tcp_be_liberal"
)

// record is how the machine was before it became a node. It holds for one boot.
type record struct {
	Boot string          `json:"boot"`
	Plan addressing.Plan `json:"plan"`
	// Sysctls are restored in order.
	Sysctls []sysctl `json:"sysctls"`
	// Closed are the links that did not forward packets.
	Closed []string `json:"closed,omitempty"`
}

type sysctl struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

func readLine(path string) (string, error) {
	text, err := os.ReadFile(path)
	return strings.TrimSpace(string(text)), err
}

// bootID also names the network namespace, so that nothing is ever restored in another.
func bootID() (string, error) {
	boot, bootErr := readLine("/proc/sys/kernel/random/boot_id")
	network, networkErr := os.Readlink("/proc/thread-self/ns/net")
	return boot + " " + network, errors.Join(bootErr, networkErr)
}

// recall returns nil if nothing has been changed since the machine started.
func recall(path string) (*record, error) {
	var r record
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(data, &r); err != nil {
		return nil, fmt.Errorf("%s, the record of this machine's network settings, is damaged: %w; delete it and reboot", path, err)
	}
	if boot, err := bootID(); err != nil || boot != r.Boot {
		return nil, err
	}
	return &r, nil
}

// remember writes the record before anything is changed, unless this boot has one.
func remember(config Config) (r *record, err error) {
	if r, err = recall(config.Record); r != nil || err != nil {
		return r, err
	}
	r = &record{Plan: config.Plan}
	if r.Boot, err = bootID(); err != nil {
		return nil, err
	}
	if err := r.survey(); err != nil {
		return nil, fmt.Errorf("read the machine's network settings: %w", err)
	}
	data, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	return r, atomicfile.Write(config.Record, data, 0o600)
}

func (r *record) survey() error {
	r.note(liberalTracking)
	if on, err := readLine(sysctlRoot + forwarding); err != nil || on != "0" {
		return err
	}
	// Switching forwarding on or off also overwrites all of these.
	r.note(forwarding)
	r.note("ipv4/conf/all/accept_redirects")
	r.note("ipv4/conf/default/forwarding")
	links, err := iface.Whole(netlink.LinkList)
	for _, link := range links {
		name := link.Attrs().Name
		// Where br_netfilter is loaded, what a bridge only switches meets the forwarding rules too.
		if r.note("ipv4/conf/"+name+"/forwarding") == "0" && name != "lo" && link.Type() != "bridge" {
			r.Closed = append(r.Closed, name)
		}
	}
	return err
}

// note records a value. One whose module is not loaded yet will start as 0.
func (r *record) note(name string) string {
	value, err := readLine(sysctlRoot + name)
	if err != nil {
		value = "0"
	}
	r.Sysctls = append(r.Sysctls, sysctl{name, value})
	return value
}

func (r *record) restore() (err error) {
	for _, s := range r.Sysctls {
		if setErr := iface.Sysctls(map[string]string{s.Name: s.Value}); !errors.Is(setErr, fs.ErrNotExist) { // its link may have gone
			err = errors.Join(err, setErr)
		}
	}
	return err
}
