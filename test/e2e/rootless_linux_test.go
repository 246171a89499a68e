package e2e

import (
	"archive/tar"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/opencontainers/cgroups"

	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/linux/cgroup"
	it "github.com/coracle/coracle/internal/runtime/image/imagetest"
	"github.com/coracle/coracle/internal/testenv"
	"github.com/coracle/coracle/test/rig"
)

// wantSaid runs a command that must succeed, and matches all that it prints.
func wantSaid(t *testing.T, c *rig.Cluster, pattern string, words ...string) {
	t.Helper()
	if out, err := c.Command(words...).CombinedOutput(); err != nil || !regexp.MustCompile(pattern).Match(out) {
		t.Fatalf("%s ends with %v and prints this, want %q:\n%s", words, err, pattern, out)
	}
}

func upSaying(t *testing.T, c *rig.Cluster, pattern string) {
	t.Helper()
	wantSaid(t, c, pattern, "coracle", "up", "--workers", "0")
	if err := c.Connect(); err != nil {
		t.Fatal(err)
	}
}

// wantNoStragglers checks that a container takes its processes along, though their PID namespace lives on.
func wantNoStragglers(t *testing.T, ns *rig.Namespace) {
	leaver := fmt.Sprintf("initContainers: [{name: leaver, image: %q, args: [background, sleep, 9h, ;, ps]}]", rig.Toolbox)
	runToolbox(ns, "sharing", "shareProcessNamespace: true, "+leaver, "")
	ns.AwaitOutput("toolbox sleep 9h", "logs", "sharing", "-c", "leaver")
	wantExec(t, ns, "sharing", "ps", `^1 /pause\n\d+ toolbox sleep\n\d+ toolbox ps$`)
}

// Having dropped from root, the user has no login session, and so no cgroup on any machine.
func TestAUserWithSubordinateIDsAndNoCgroup(t *testing.T) {
	t.Parallel()
	c := rig.NewAs(t, rig.ManyIDs)
	wantSaid(t, c, `(?s)ok +subordinate-ids +containers have the ids up to \d+.*warning +cgroups.*ok +overlayfs.*ok +nftables.*can run Coracle`, "coracle", "doctor")
	upSaying(t, c, "Warning: CPU, memory and process limits of pods and nodes are not enforced, and metrics are estimates")
	ns := c.Namespace(t)

	c.Run(t, "coracle", "node", "add", "extra")
	node := ns.Kubectl("get", "nodes", "-l", "!node-role.kubernetes.io/control-plane", "-o", "jsonpath={..metadata.name}")
	runToolbox(ns, "app", "nodeName: "+node+", securityContext: {runAsUser: 1000, fsGroup: 2000}, volumes: [{name: v, emptyDir: {}}]",
		"volumeMounts: [{name: v, mountPath: /v}]")
	wantExec(t, ns, "app", "write /v/file x ; stat /v/file ; cat /proc/sys/net/ipv4/ping_group_range", "^1000:2000 644", `\n0\s+[1-9]\d+$`)
	c.Run(t, "coracle", "node", "remove", "--force", node)
	if _, err := os.Stat(string(c.Dir().Node(node))); !os.IsNotExist(err) {
		t.Errorf("the node's files are still there: %v", err)
	}

	startToolbox(ns, "high", "securityContext: {runAsUser: 1000660000}", "")
	ns.AwaitOutput(`there is no user 1000660000: .* subordinate ids end at \d+`, "events", "--for", "pod/high")
	wantNoStragglers(t, ns)

	runToolbox(ns, "eater", "", `args: [eat, "40", ;, burn, "1"], resources: {limits: {memory: 8Mi}}`)
	ns.AwaitOutput(`LimitNotEnforced.*resources.limits.memory is not enforced`, "events", "--for", "pod/eater")
	ns.AwaitOutput(`eater +[1-9]\d*m +[45]\dMi`, "top", "pod", "eater")
	ns.Kubectl("delete", "pod", "eater", "--now")
}

func TestAUserWithOneIDIsToldWhatFailsAndThenGainsMore(t *testing.T) {
	t.Parallel()
	c := rig.NewAs(t, rig.ManyIDs)
	c.Run(t, "coracle", "image", "remove", "toolbox:1", "toolbox:2") // an empty home takes any ids
	withoutMappers := []string{"PATH=/nowhere"}
	c.Env = withoutMappers
	loadToolboxWith(t, c, "owned:1", "",
		it.Entry{Header: tar.Header{Typeflag: tar.TypeDir, Name: "cache/", Mode: 0o700, Uid: 101, Gid: 102}},
		it.Entry{Header: tar.Header{Name: "cache/program", Mode: 0o4755, Uid: 101, Gid: 102}})
	wantSaid(t, c, `"check": "subordinate-ids",\s+"status": "warning"`, "coracle", "doctor", "-o", "json")
	upSaying(t, c, `(?s)Warning: the cluster has one user id, because newuidmap and newgidmap are not installed.*runAsUser.*nginx`)
	ns := c.Namespace(t)
	const pod = "{apiVersion: v1, kind: Pod, metadata: {name: %s}, spec: {containers: [{name: c, image: 'owned:1', args: [%s]}], %s}}"
	ns.Apply(pod, "root", "sleep", "shareProcessNamespace: true")
	ns.Apply(pod, "named", "sleep", "securityContext: {runAsUser: 1000}")
	ns.Apply(pod, "grouped", "sleep", "securityContext: {fsGroup: 2000}")
	ns.Apply(pod, "switching", "become, '101', ;, sleep", "")
	ns.AwaitOutput(`there is no user 1000: .* only user 0.*coracle doctor`, "events", "--for", "pod/named")
	ns.AwaitOutput(`there is no group 2000: .* only group 0.*coracle doctor`, "events", "--for", "pod/grouped")
	ns.AwaitOutput(`OneUserID.*needs subordinate ids`, "events", "--for", "pod/switching")
	ns.AwaitPod("root", "is Ready", rig.Ready)
	wantExec(t, ns, "root", "stat /cache /cache/program", "^0:0 700\n0:0 4755$")

	c.Env = nil
	wantSaid(t, c, "a cluster that began before coracle-test had more is still running", "coracle", "doctor")
	c.Run(t, "coracle", "down")
	c.Up(t)
	ns.AwaitReady("", 4)
	ns.AwaitOutput("^101:102 700\n101:102 4755$", "exec", "root", "--", "toolbox", "stat", "/cache", "/cache/program")

	c.Run(t, "coracle", "down")
	c.Env = withoutMappers
	wantRefusal(t, c, "holds files of subordinate ids, which cannot be mapped now", "coracle", "up")
	c.Env = nil
	bySudo := c.Command("coracle", "up")
	bySudo.SysProcAttr = nil
	if out, err := bySudo.CombinedOutput(); err == nil || !strings.Contains(string(out), "Run the command as that user, without sudo") {
		t.Errorf("root in the user's home: %v: %s", err, out)
	}
}

// The limit is that of a user namespace of the test's own.
func TestUpAndDoctorGiveOneRemedyWhereUserNamespacesAreOff(t *testing.T) {
	t.Parallel()
	c, setpriv := rig.NewAs(t, rig.OneID), testenv.NeedProgram(t, "setpriv")
	for _, command := range []string{"doctor", "up"} {
		cmd := c.Command("/bin/sh", "-c", `echo 0 >/proc/sys/user/max_user_namespaces && exec "$@"`, "sh", setpriv)
		user := cmd.SysProcAttr.Credential
		cmd.Args = append(cmd.Args, fmt.Sprint("--reuid=", user.Uid), fmt.Sprint("--regid=", user.Gid), "--keep-groups", c.Program, "--name", c.Name, command)
		same := []syscall.SysProcIDMap{{Size: 1 << 16}}
		cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER, UidMappings: same, GidMappings: same}
		if out, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(out), "echo user.max_user_namespaces=15000 | sudo tee") {
			t.Errorf("%s: %v: %s", command, err, out)
		}
	}
	wantRefusal(t, c, "there is no cluster", "coracle", "status")
}

func TestANodeKeepsToItsCgroup(t *testing.T) {
	t.Parallel()
	rig.Need(t, rig.Limits)
	c := rig.Start(t, "--workers", "0", "--cpu", "1500m", "--memory", "768Mi")
	ns := c.Namespace(t)
	wantNoStragglers(t, ns)
	runToolbox(ns, "admin", "volumes: [{name: v, hostPath: {path: /sys}}]", "securityContext: {privileged: true}, volumeMounts: [{name: v, mountPath: /node}]")
	limits := "cat /node/fs/cgroup/memory/memory.limit_in_bytes ; cat /node/fs/cgroup/cpu/cpu.cfs_quota_us"
	if cgroups.IsCgroup2UnifiedMode() {
		limits = "limits" // a privileged container sees the node's tree, and not the machine's
	}
	wantExec(t, ns, "admin", limits, `^805306368\s+150000$`)

	if cgroups.IsCgroup2UnifiedMode() && cgroup.HasManager() {
		own, err := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", c.PID(t, spec.ControlPlane, "")))
		if scope := filepath.Base(filepath.Dir(string(own))); !strings.HasPrefix(scope, c.Dir().CgroupName()) || !strings.HasSuffix(scope, ".scope") {
			t.Errorf("the control plane is not in a scope of the cluster's, but in %s (%v)", own, err)
		}
	}
}

func TestAUserTakesTheTour(t *testing.T) {
	t.Parallel()
	c := rig.NewAs(t, rig.OneID)
	wantSaid(t, c, `(?s)\$ coracle up.*Running.*node/coracle-worker drained.*\$ coracle delete`, "coracle", "demo")
}
