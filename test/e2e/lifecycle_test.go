package e2e

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/testenv"
	"github.com/coracle/coracle/test/rig"
)

const kindHeader = "kind: Cluster\napiVersion: kind.x-k8s.io/v1alpha4\n"

func kindFile(t *testing.T, format string, args ...any) string {
	path := filepath.Join(t.TempDir(), "kind.yaml")
	if err := os.WriteFile(path, fmt.Appendf(nil, kindHeader+format, args...), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func wantRefusal(t *testing.T, c *rig.Cluster, want string, words ...string) {
	t.Helper()
	if _, err := c.Try(words...); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("%v: got %v, want an error with %q", words, err, want)
	}
}

func killProcess(t *testing.T, pid int) {
	t.Helper()
	if err := syscall.Kill(pid, syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
}

func TestTwoUpsAtOnceGiveOneCluster(t *testing.T) {
	t.Parallel()
	c := rig.New(t)
	var ups sync.WaitGroup
	for range 2 {
		ups.Go(func() {
			if _, err := c.Try("coracle", "up", "--nodes", "1"); err != nil {
				t.Error(err)
			}
		})
	}
	ups.Wait()
	if got := c.Run(t, "kubectl", "get", "nodes", "-o", "jsonpath={.items[*].metadata.name}{.items[*].spec.taints}"); got != c.Node("control-plane") {
		t.Errorf("want one node with no taint, got %s", got)
	}
	wantRefusal(t, c, "it has 1 nodes, not 3", "coracle", "up", "--workers", "2")
	wantRefusal(t, c, "stop it first", "coracle", "up", "--time-scale", "5")
}

func TestAKilledUpOrSupervisorLeavesWhatTheNextCommandHandles(t *testing.T) {
	t.Parallel()
	c := rig.New(t)
	up := c.Command("coracle", "up", "--nodes", "1")
	if err := up.Start(); err != nil {
		t.Fatal(err)
	}
	testenv.Eventually(t, "up has begun", func() error { _, err := os.Stat(string(c.Dir())); return err })
	_ = up.Process.Kill() // it may have finished
	_ = up.Wait()
	c.Up(t, "--nodes", "1")
	c.Run(t, "kubectl", "create", "configmap", "kept")

	// A supervisor that is still starting holds the claim, and has no socket yet.
	socket := filepath.Join(c.Dir().Run(), "control.sock")
	for _, command := range []string{"status", "up"} {
		if err := os.Rename(socket, socket+".away"); err != nil {
			t.Fatal(err)
		}
		back := make(chan error)
		time.AfterFunc(time.Second, func() { back <- os.Rename(socket+".away", socket) })
		if _, err := c.Try("coracle", command); errors.Join(err, <-back) != nil {
			t.Fatalf("%s did not wait for the socket: %v", command, err)
		}
	}

	for _, next := range []string{"up", "delete"} {
		parts := c.Parts(t)
		killProcess(t, c.PID(t, spec.Supervisor, ""))
		testenv.Eventually(t, "the cluster is stopped", func() error {
			if !strings.Contains(c.Run(t, "coracle", "status"), "Stopped") {
				return errors.New("it is not")
			}
			return nil
		})
		if c.Run(t, "coracle", next); next == "up" {
			c.Run(t, "kubectl", "get", "configmap", "kept")
		} else {
			wantNothingLeft(t, c, parts)
		}
	}
}

func TestAFailedUpNamesTheCauseAndLeavesNoCluster(t *testing.T) {
	t.Parallel()
	c := rig.New(t)
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	config := kindFile(t, "networking: {apiServerPort: %d}", taken.Addr().(*net.TCPAddr).Port)
	wantRefusal(t, c, "address already in use; free that address", "coracle", "up", "--config", config)
	wantRefusal(t, c, "there is no cluster", "coracle", "status")
}

func TestPartsAreRestartedFromTheClustersOwnCopyOfTheProgram(t *testing.T) {
	t.Parallel()
	c := rig.New(t)
	program := c.Program
	c.Program = filepath.Join(t.TempDir(), "coracle")
	if err := exec.Command("cp", program, c.Program).Run(); err != nil {
		t.Fatal(err)
	}
	shared := t.TempDir()
	c.Up(t, "--config", kindFile(t, "nodes: [{labels: {rack: a}, extraMounts: [{hostPath: %q, containerPath: /shared}]}]", shared))
	if err := os.WriteFile(c.Program, []byte("replaced in place"), 0o700); err != nil {
		t.Fatal(err)
	}
	c.Program = program

	node := c.Node("control-plane")
	for _, part := range c.Parts(t) {
		if part.Name != spec.Supervisor && part.Name != spec.Agent { // the agent goes with its keeper
			killProcess(t, part.PID)
		}
	}
	c.Up(t)
	ns := c.Namespace(t)
	ns.Apply(`{apiVersion: v1, kind: Pod, metadata: {name: writer}, spec: {restartPolicy: OnFailure, nodeSelector: {rack: a},
  volumes: [{name: v, hostPath: {path: /shared}}],
  containers: [{name: c, image: %q, args: [write, /v/note, hello], volumeMounts: [{name: v, mountPath: /v}]}]}}`, rig.Toolbox)
	ns.AwaitOutput(`Completed .* `+node, "get", "pod", "writer", "-o", "wide")
	c.Run(t, "coracle", "delete")
	if note, err := os.ReadFile(filepath.Join(shared, "note")); err != nil || string(note) != "hello" {
		t.Errorf("after delete, the shared folder holds %q, %v", note, err)
	}
}

// The supervisor, the keeper and a container's first process take the program
// over while it loads. Each must do so before the Kubernetes packages have.
func TestEarlyPartsSkipTheKubernetesPackages(t *testing.T) {
	t.Parallel()
	cmd := exec.Command(rig.Program(t), "version")
	cmd.Env = append(os.Environ(), "GODEBUG=inittrace=1")
	trace, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, trace)
	}
	position := func(pkg string) int {
		at := strings.Index(string(trace), pkg+" @")
		if at < 0 {
			t.Fatalf("%s is not initialized at all", pkg)
		}
		return at
	}
	for _, early := range []string{"internal/cluster/early", "internal/runtime/container/initproc", "internal/cli/untranslated"} {
		for _, heavy := range []string{"k8s.io/api/core/v1", "k8s.io/client-go/kubernetes/scheme", "k8s.io/kubectl/pkg/cmd/options"} {
			if position(early) > position(heavy) {
				t.Errorf("%s is initialized after %s", early, heavy)
			}
		}
	}
}
