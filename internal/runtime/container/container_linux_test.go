package container

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/moby/sys/capability"
	"github.com/opencontainers/cgroups"
	"golang.org/x/sys/unix"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/coracle/coracle/internal/runtime/image"
	"github.com/coracle/coracle/internal/runtime/launch"
)

type security = cri.LinuxContainerSecurityContext

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestThePodsCommandOverridesTheImages(t *testing.T) {
	for _, c := range []struct{ entrypoint, cmd, command, args, want string }{
		{"ep", "cmd", "", "", "ep cmd"},
		{"ep", "cmd", "", "a", "ep a"},
		{"ep", "cmd", "c", "", "c"},
		{"ep", "cmd", "c", "a", "c a"},
		{"", "cmd", "", "", "cmd"},
		{"", "", "", "", ""},
	} {
		var from image.Image
		from.Config.Entrypoint, from.Config.Cmd = []string{c.entrypoint}, strings.Fields(c.cmd)
		command, err := commandOf(&cri.ContainerConfig{Command: strings.Fields(c.command), Args: strings.Fields(c.args)}, from, "h")
		if got := strings.Join(command.Args, " "); got != c.want || (err != nil) != (c.want == "") {
			t.Errorf("%+v: got %q, error %v", c, got, err)
		}
	}
}

func TestUsersAreLookedUpInTheImage(t *testing.T) {
	root := t.TempDir()
	check(t, os.Mkdir(filepath.Join(root, "etc"), 0o755))
	check(t, os.WriteFile(filepath.Join(root, "users"), []byte("root:x:0:0:::\napp:x:7:8:::\nwraps:x:4294967296:1:::\nminus:x:1:-1:::\n"), 0o644))
	check(t, os.Symlink("/users", filepath.Join(root, "etc/passwd"))) // which is the image's /users
	check(t, os.WriteFile(filepath.Join(root, "etc/group"), []byte("wheel:x:10:root\nstaff:x:50:app\nweb:x:80:\n"), 0o644))
	id := func(n int64) *cri.Int64Value { return &cri.Int64Value{Value: n} }
	for _, c := range []struct {
		image    string
		security *security
		want     string
	}{
		{"", nil, "0 0 [0 10]"},
		{"app", nil, "7 8 [8 50]"},
		{"app:web", nil, "7 80 [50 80]"},
		{"app:web", &security{RunAsUsername: "app"}, "7 80 [50 80]"},
		{"app:web", &security{RunAsUser: id(1234)}, "1234 0 [0]"},
		{"", &security{RunAsUser: id(7), RunAsGroup: id(3), SupplementalGroups: []int64{4}}, "7 3 [3 4 50]"},
		{"app", &security{SupplementalGroups: []int64{4}, SupplementalGroupsPolicy: cri.SupplementalGroupsPolicy_Strict}, "7 8 [4 8]"},
		{"4294967296", nil, "out of range"},
		{"minus", nil, "out of range"},
		{"ghost", nil, "unable to find user ghost"},
		{"app:ghosts", nil, "unable to find group ghosts"},
	} {
		var command launch.Command
		err := setUser(&command, root, c.security, c.image)
		if got := fmt.Sprint(command.UID, command.GID, command.Groups); err == nil && got != c.want || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("image user %q with %v: got %s, error %v; want %s", c.image, c.security, got, err, c.want)
		}
	}
	check(t, os.Remove(filepath.Join(root, "users")))
	check(t, unix.Mkfifo(filepath.Join(root, "users"), 0o644))
	if err := setUser(new(launch.Command), root, nil, ""); err == nil || !strings.Contains(err.Error(), "not a regular file") {
		t.Errorf("a pipe for /etc/passwd gives %v", err)
	}
}

func TestCapabilities(t *testing.T) {
	for _, c := range []struct {
		add, drop string
		want      bool
		of        capability.Cap
	}{
		{"", "", true, capability.CAP_CHOWN},
		{"", "", false, capability.CAP_NET_ADMIN},
		{"cap_net_admin", "", true, capability.CAP_NET_ADMIN},
		{"ALL", "", true, capability.CAP_NET_ADMIN},
		{"ALL", "CHOWN", false, capability.CAP_CHOWN},
		{"KILL", "all", true, capability.CAP_KILL},
		{"KILL", "all", false, capability.CAP_CHOWN},
	} {
		got, err := capabilitiesOf(&security{Capabilities: &cri.Capability{AddCapabilities: strings.Fields(c.add), DropCapabilities: strings.Fields(c.drop)}})
		check(t, err)
		if slices.Contains(got.Bounding, "CAP_"+strings.ToUpper(c.of.String())) != (c.want && holds(c.of)) {
			t.Errorf("%+v: got %v", c, got.Bounding)
		}
	}
	if _, err := capabilitiesOf(&security{Capabilities: &cri.Capability{DropCapabilities: []string{"NET_RAWW"}}}); err == nil {
		t.Error("a misspelled capability is accepted")
	}
}

func TestStopSignals(t *testing.T) {
	for text, want := range map[string]int{"": 15, "SIGQUIT": 3, "winch": 28, "2": 2, "SIGRTMIN+3": 37, "RTMAX-1": 63, "64": 64, "SIGNOPE": 0, "0": 0} {
		signal, err := stopSignal(cri.Signal_SIGNAL_RUNTIME_DEFAULT, text)
		if got := int(signalNumber(signal)); got != want || (err != nil) != (want == 0) {
			t.Errorf("%q is signal %d, error %v; want %d", text, got, err, want)
		}
	}
	if signal, _ := stopSignal(cri.Signal_SIGNAL_SIGUSR1, "SIGQUIT"); signalNumber(signal) != unix.SIGUSR1 {
		t.Errorf("the image's signal overrides the container's: %v", signal)
	}
}

func TestOnlyThePodsOwnSysctlsCanBeSet(t *testing.T) {
	onNodeNetwork := &cri.PodSandboxConfig{Linux: &cri.LinuxPodSandboxConfig{SecurityContext: &cri.LinuxSandboxSecurityContext{
		NamespaceOptions: &cri.NamespaceOption{Network: cri.NamespaceMode_NODE},
	}}}
	for _, c := range []struct {
		config     *cri.PodSandboxConfig
		name, want string
	}{
		{nil, "net.ipv4.conf.eth0/100.rp_filter", "/proc/sys/net/ipv4/conf/eth0.100/rp_filter"},
		{nil, "net/ipv4/conf/eth0.100/rp_filter", "/proc/sys/net/ipv4/conf/eth0.100/rp_filter"},
		{nil, "vm.swappiness", ""},
		{nil, "net/../vm/swappiness", ""},
		{nil, "net.//.vm.swappiness", ""},
		{onNodeNetwork, "net.core.somaxconn", ""},
		{onNodeNetwork, "kernel.shmmax", "/proc/sys/kernel/shmmax"},
	} {
		if got, err := sysctlPath(ownNamespaces(c.config), c.name); got != c.want || (err != nil) != (c.want == "") {
			t.Errorf("%s: got %q, error %v; want %q", c.name, got, err, c.want)
		}
	}
}

func TestTheWorkingSetLeavesOutInactiveFilePages(t *testing.T) {
	for v2, stat := range map[bool]map[string]uint64{
		false: {"inactive_file": 1, "total_inactive_file": 30, "total_rss": 50},
		true:  {"inactive_file": 30, "anon": 50},
	} {
		got := memoryUsage(cgroups.MemoryStats{Usage: cgroups.MemoryData{Usage: 100, Limit: 200}, Stats: stat}, v2, 0)
		if got.WorkingSetBytes.Value != 70 || got.AvailableBytes.Value != 130 || got.RssBytes.Value != 50 {
			t.Errorf("v2=%v: got %v", v2, got)
		}
	}
}
