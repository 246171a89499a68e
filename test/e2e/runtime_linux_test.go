package e2e

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/remotecommand"

	"github.com/coracle/coracle/internal/runtime/keeper"
	"github.com/coracle/coracle/internal/runtime/launch"
	"github.com/coracle/coracle/internal/testenv"
	"github.com/coracle/coracle/test/rig"
)

// startToolbox makes a pod of one container, c, from further fields of its spec and of that container.
func startToolbox(ns *rig.Namespace, name, spec, container string) {
	ns.Apply("{apiVersion: v1, kind: Pod, metadata: {name: %s}, spec: {containers: [{name: c, image: %q, %s}], %s}}", name, rig.Toolbox, container, spec)
}

func runToolbox(ns *rig.Namespace, name, spec, container string) *corev1.Pod {
	startToolbox(ns, name, spec, container)
	return ns.AwaitPod(name, "is Ready", rig.Ready)
}

// wantExec matches a toolbox command's output, or its error.
func wantExec(t *testing.T, ns *rig.Namespace, pod, command string, patterns ...string) {
	t.Helper()
	out, err := ns.Exec(pod, strings.Fields(command)...)
	if err != nil {
		out = err.Error()
	}
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(out) {
			t.Errorf("%s in pod %s prints this, want %q:\n%s", command, pod, pattern, out)
		}
	}
}

func TestContainersAreConfinedAsTheirSecurityContextsSay(t *testing.T) {
	t.Parallel()
	testenv.NeedRoot(t) // to make device files
	ns := rig.Shared(t).Namespace(t)
	runToolbox(ns, "plain", "", "")
	wantExec(t, ns, "plain", "cat /proc/1/status", `CapEff:\s+00000000a80425fb`, `NoNewPrivs:\s+0`)
	wantExec(t, ns, "plain", "unshare ; ps", `^1 toolbox sleep\n\d+ toolbox unshare ; ps$`)
	wantExec(t, ns, "plain", "cat /proc/keys", "^$")
	wantExec(t, ns, "plain", "write /proc/sys/net/ipv4/ip_unprivileged_port_start 1", "read-only file system")
	wantExec(t, ns, "plain", "mknod /dev/made", "operation not permitted")

	runToolbox(ns, "strict",
		`securityContext: {runAsUser: 1000, runAsGroup: 7, supplementalGroups: [9], seccompProfile: {type: RuntimeDefault},
			sysctls: [{name: net.ipv4.tcp_syncookies, value: "0"}]}`,
		"securityContext: {readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL], add: [KILL]}}")
	wantExec(t, ns, "strict", "cat /proc/1/status", `Uid:\s+1000`, `Gid:\s+7`, `Groups:\s+7 9`, `CapBnd:\s+0+20\n`, `NoNewPrivs:\s+1`, `Seccomp:\s+2`)
	wantExec(t, ns, "strict", "write /tmp/file x", "read-only file system")
	wantExec(t, ns, "strict", "unshare", "operation not permitted")
	wantExec(t, ns, "strict", "cat /proc/sys/net/ipv4/tcp_syncookies", "^0$")

	runToolbox(ns, "privileged", "", "securityContext: {privileged: true}")
	wantExec(t, ns, "privileged", "write /proc/sys/net/ipv4/ip_unprivileged_port_start 1 ; mknod /dev/made", "^$")
}

func TestAPodWaitsForItsSeccompProfile(t *testing.T) {
	t.Parallel()
	c := rig.Shared(t)
	ns, node := c.Namespace(t), c.Node("worker")
	startToolbox(ns, "p", "restartPolicy: Never, nodeName: "+node,
		"args: [unshare], securityContext: {seccompProfile: {type: Localhost, localhostProfile: "+ns.Name+".json}}")
	ns.AwaitOutput("cannot load seccomp profile", "get", "pod", "p", "-o", "jsonpath={..waiting.message}")

	dir := filepath.Join(c.Dir().Node(node).Root(), "var/lib/kubelet/seccomp")
	profile := `{"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [{"names": ["unshare"], "action": "SCMP_ACT_ERRNO", "errnoRet": 28}]}`
	if err := os.MkdirAll(dir, 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(dir, ns.Name+".json"), []byte(profile), 0o644); err != nil {
		t.Fatal(err)
	}
	ns.AwaitOutput("no space left on device", "logs", "p")
}

func TestLimitsAreCgroupSettingsAndResizeInPlace(t *testing.T) {
	t.Parallel()
	rig.Need(t, rig.Limits)
	ns := rig.Shared(t).Namespace(t)
	runToolbox(ns, "p", "", "resources: {requests: {cpu: 10m, memory: 8Mi}, limits: {cpu: 500m, memory: 64Mi}}")
	wantExec(t, ns, "p", "limits", "^67108864\n50000$")
	for _, size := range []struct{ limits, want string }{
		{`{"cpu": "750m", "memory": "128Mi"}`, "^134217728\n75000$"},
		{`{"cpu": "400m", "memory": "96Mi"}`, "^100663296\n40000$"},
	} {
		ns.Kubectl("patch", "pod", "p", "--subresource", "resize", "-p", `{"spec": {"containers": [{"name": "c", "resources": {"limits": `+size.limits+`}}]}}`)
		ns.AwaitOutput(size.want, "exec", "p", "--", "toolbox", "limits")
	}
	ns.AwaitOutput("^0$", "get", "pod", "p", "-o", "jsonpath={..restartCount}")

	startToolbox(ns, "greedy", "restartPolicy: Never", `args: [eat, "200"], resources: {limits: {memory: 32Mi}}`)
	ns.AwaitOutput("^OOMKilled 137$", "get", "pod", "greedy", "-o", "jsonpath={..terminated.reason} {..terminated.exitCode}")
}

func TestContainersSeeEachOthersProcessesOnlyWhenAsked(t *testing.T) {
	t.Parallel()
	ns := rig.Shared(t).Namespace(t)
	sidecar := fmt.Sprintf("initContainers: [{name: side, image: %q, restartPolicy: Always, args: [sleep, 7h]}]", rig.Toolbox)
	runToolbox(ns, "shared", "shareProcessNamespace: true, "+sidecar, "securityContext: {capabilities: {add: [SYS_PTRACE]}}")
	wantExec(t, ns, "shared", "ps", `(?m)^1 /pause$`, "sleep 7h")
	wantExec(t, ns, "shared", "ls /proc/1/root/..", "^$")

	runToolbox(ns, "apart", sidecar, "")
	wantExec(t, ns, "apart", "ps", `^1 toolbox sleep\n\d+ toolbox ps$`)
	ns.Kubectl("debug", "apart", "--profile", "general", "--image", rig.Toolbox, "--target", "side", "-c", "look", "--", "toolbox", "ps")
	ns.AwaitOutput(`^1 toolbox sleep 7h\n\d+ toolbox ps$`, "logs", "apart", "-c", "look")
}

func TestMountsPropagateOnlyWhereAsked(t *testing.T) {
	t.Parallel()
	c := rig.Shared(t)
	ns, node := c.Namespace(t), c.Node("worker2")
	spec := fmt.Sprintf("nodeName: %s, volumes: [{name: v, hostPath: {path: /mnt/%s, type: DirectoryOrCreate}}]", node, ns.Name)
	for name, mode := range map[string]string{"sees": "HostToContainer", "blind": "None", "mounts": "Bidirectional"} {
		runToolbox(ns, name, spec, fmt.Sprintf("securityContext: {privileged: %v}, volumeMounts: [{name: v, mountPath: /v, mountPropagation: %s}]", name == "mounts", mode))
	}
	wantExec(t, ns, "mounts", "mount /v/new ; write /v/new/file x", "^$")
	wantExec(t, ns, "sees", "ls /v/new", "^file$")
	wantExec(t, ns, "blind", "ls /v/new", "^$")
	if files, err := os.ReadDir(filepath.Join(c.Dir().Node(node).Root(), "mnt", ns.Name, "new")); err != nil || len(files) > 0 {
		t.Errorf("the machine sees %v there, error %v", files, err)
	}
}

// sizes is a terminal's sizes, one after another.
type sizes chan remotecommand.TerminalSize

func (s sizes) Next() *remotecommand.TerminalSize {
	if size, ok := <-s; ok {
		return &size
	}
	return nil
}

func TestTerminalsFollowTheClientsSize(t *testing.T) {
	t.Parallel()
	ns := rig.Shared(t).Namespace(t)
	args := strings.Fields(strings.Repeat("read ; terminal-size ; ", 200) + "sleep")
	runToolbox(ns, "p", "", `stdin: true, tty: true, args: ["`+strings.Join(args, `", "`)+`"]`)
	for verb, command := range map[string][]string{"attach": nil, "exec": append([]string{"toolbox"}, args...)} {
		url := ns.Cluster.Client.CoreV1().RESTClient().Post().Namespace(ns.Name).Resource("pods").Name("p").SubResource(verb).
			VersionedParams(&corev1.PodExecOptions{Command: command, Stdin: true, Stdout: true, TTY: true}, scheme.ParameterCodec).URL()
		executor, err := remotecommand.NewSPDYExecutor(ns.Cluster.Config, "POST", url)
		if err != nil {
			t.Fatal(err)
		}
		in, keyboard := io.Pipe()
		screen, out := io.Pipe()
		queue, lines := make(sizes, 2), bufio.NewReader(screen)
		go func() {
			err := executor.StreamWithContext(t.Context(), remotecommand.StreamOptions{Stdin: in, Stdout: out, Tty: true, TerminalSizeQueue: queue})
			_, _ = out.CloseWithError(err), in.CloseWithError(err)
		}()
		for _, size := range []remotecommand.TerminalSize{{Width: 100, Height: 30}, {Width: 61, Height: 17}} {
			queue <- size
			testenv.Eventually(t, fmt.Sprintf("the terminal of %s is %v", verb, size), func() (err error) {
				var line string
				for _, err = io.WriteString(keyboard, "go\n"); err == nil && !strings.Contains(line, "x"); {
					line, err = lines.ReadString('\n')
				}
				if err != nil {
					t.Fatal(err)
				}
				if line != fmt.Sprintf("%dx%d\r\n", size.Width, size.Height) {
					return fmt.Errorf("it is %q", line)
				}
				return nil
			})
		}
		close(queue)
	}
}

func TestTheEndOfAnAttachedInputEndsStdinOnce(t *testing.T) {
	t.Parallel()
	ns := rig.Shared(t).Namespace(t)
	runToolbox(ns, "p", "restartPolicy: Never", "stdin: true, stdinOnce: true, args: [cat]")
	attach := ns.Cluster.Command("kubectl", "-n", ns.Name, "attach", "-i", "p")
	text := strings.Repeat("0123456789\n", 20_000)
	attach.Stdin = strings.NewReader(text)
	if out, err := attach.Output(); err != nil || string(out) != text {
		t.Errorf("%d bytes of %d came back, error %v", len(out), len(text), err)
	}
	ns.AwaitOutput("Succeeded", "get", "pod", "p", "-o", "jsonpath={.status.phase}")
}

func TestRecordsOutliveTheAgentAndTheNode(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "--workers", "1", "--time-scale", "5")
	ns, node := c.Namespace(t), c.Node("worker")
	runToolbox(ns, "steady", "shareProcessNamespace: true", "args: [echo, hello, ;, sleep]")
	brief := runToolbox(ns, "brief", "restartPolicy: Never, volumes: [{name: node, hostPath: {path: /}}]",
		"args: [await, /node/go, ;, echo, bye, ;, exit, '3'], volumeMounts: [{name: node, mountPath: /node}]")

	ns.Kubectl("exec", "steady", "--", "toolbox", "write", "/tmp/kept", "yes")

	// One container ends while there is no agent to see it.
	agent := c.PID(t, "agent", node)
	if err := errors.Join(syscall.Kill(agent, syscall.SIGSTOP), os.WriteFile(filepath.Join(c.Dir().Node(node).Root(), "go"), nil, 0o644)); err != nil {
		t.Fatal(err)
	}
	testenv.Eventually(t, "the keeper has recorded the end", func() error {
		layout := launch.Layout{Node: c.Dir().Node(node)}
		_, id, _ := strings.Cut(brief.Status.ContainerStatuses[0].ContainerID, "://")
		if state, err := keeper.Recorded(layout, id); state.FinishedAt == 0 {
			return fmt.Errorf("its state is %+v, error %v", state, err)
		}
		return nil
	})
	if err := syscall.Kill(agent, syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	ns.AwaitOutput("^3$", "get", "pod", "brief", "-o", "jsonpath={..terminated.exitCode}")
	ns.AwaitOutput("^yes$", "exec", "steady", "--", "toolbox", "cat", "/tmp/kept")

	c.Run(t, "coracle", "node", "kill", node)
	c.Run(t, "coracle", "node", "start", node)
	ns.AwaitOutput("^1 Unknown 255$", "get", "pod", "steady", "-o", "jsonpath={..restartCount} {..lastState.terminated.reason} {..lastState.terminated.exitCode}")
	ns.AwaitOutput("^hello$", "logs", "steady", "--previous")
	ns.AwaitOutput("^bye$", "logs", "brief")

	ns.Kubectl("delete", "pods", "--all")
	testenv.Eventually(t, "the runtime keeps nothing", func() error {
		if left, err := os.ReadDir(c.Dir().Node(node).Runtime()); err != nil || len(left) > 0 {
			return fmt.Errorf("it has %v, error %v", left, err)
		}
		return nil
	})
}
