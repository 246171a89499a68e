package e2e

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/coracle/coracle/internal/testenv"
	"github.com/coracle/coracle/test/rig"
)

// visitor runs the program as an ordinary user, in a home of its own and with nothing on PATH.
// CI also runs these tests on the build without cgo, whose code for them is that of macOS and Windows.
type visitor struct {
	t            *testing.T
	home, binary string
	user         *syscall.Credential
}

func newVisitor(t *testing.T) *visitor {
	home, err := os.MkdirTemp("", "coracle 방문자 ") // t.TempDir is closed to other users
	if err != nil {
		t.Fatal(err)
	}
	v := &visitor{t: t, home: home, binary: filepath.Join(home, "coracle")}
	if os.Geteuid() == 0 {
		v.user = &syscall.Credential{Uid: 65534, Gid: 65534}
		err = os.Chown(home, 65534, 65534)
	}
	if err = errors.Join(err, exec.Command("cp", rig.Program(t), v.binary).Run(), os.Chmod(v.binary, 0o755)); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if out, err := v.command("delete").CombinedOutput(); errors.Join(err, os.RemoveAll(home)) != nil {
			t.Errorf("cleaning up failed: %v\n%s", err, out)
		}
	})
	return v
}

func (v *visitor) command(line string) *exec.Cmd {
	cmd := exec.Command(v.binary, strings.Fields(line)...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = v.home, []string{"HOME=" + v.home, "CORACLE_OFFLINE=1"}, &syscall.SysProcAttr{Credential: v.user}
	return cmd
}

func (v *visitor) try(line string, code int, wants ...string) (string, error) {
	cmd := v.command(line)
	out, err := cmd.CombinedOutput()
	ok := cmd.ProcessState.ExitCode() == code
	for _, want := range wants {
		ok = ok && strings.Contains(strings.Join(strings.Fields(string(out)), " "), want)
	}
	if !ok {
		return "", fmt.Errorf("coracle %s: want exit code %d and %q, got %v:\n%s", line, code, wants, err, out)
	}
	return string(out), nil
}

// sees runs a command, which must exit with code and print each of wants.
func (v *visitor) sees(line string, code int, wants ...string) string {
	v.t.Helper()
	out, err := v.try(line, code, wants...)
	if err != nil {
		v.t.Fatal(err)
	}
	return out
}

func (v *visitor) awaits(line, want string) {
	v.t.Helper()
	testenv.Eventually(v.t, want, func() error {
		_, err := v.try(line, 0, want)
		return err
	})
}

func TestASimulatedOnlyClusterNeedsNoRoot(t *testing.T) {
	t.Parallel()
	v := newVisitor(t)
	v.sees("up --simulated-only --workers 1 --simulated 1 --time-scale 5", 0, "coracle-control-plane, coracle-worker, 1 simulated")
	v.sees("kubectl create deployment web --image nginx --replicas 4", 0)
	v.sees("kubectl rollout status deployment/web", 0)
	v.sees("why deployment/web", 0, "4 of 4 pods available")
	v.sees("rehearse drain coracle-worker", 0, "coracle-simulated1")
	pod := `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "big"}, "spec": {"containers": [{"name": "a", "image": "a", "resources": {"requests": {"cpu": "3"}}}]}}`
	if err := os.WriteFile(filepath.Join(v.home, "pod.json"), []byte(pod), 0o644); err != nil {
		t.Fatal(err)
	}
	v.sees("capacity -f pod.json", 0, "4 more")
	v.readsTheDashboard()

	v.sees("node kill coracle-simulated1", 0, "is off")
	v.sees("status", 0, "3 simulated", "coracle-simulated1 off", "standalone")
	v.awaits("kubectl get node coracle-simulated1", "NotReady")
	v.sees("node start coracle-simulated1", 0, "is Ready")
	v.sees("node partition coracle-worker", 1, "has no cable")
	v.sees("node remove coracle-simulated1", 1, "number is fixed")
	v.sees("node add gpu --label pool=gpu --cpu 2", 0)
	v.sees("node reboot gpu", 0, "is Ready")
	v.sees("node remove coracle-worker", 0, "is removed")

	// It comes back from a crash as from `down`.
	var status struct{ Parts []struct{ PID int } }
	if err := json.Unmarshal([]byte(v.sees("status -o json", 0)), &status); err != nil || len(status.Parts) != 1 || status.Parts[0].PID <= 0 {
		t.Fatalf("want one process, got %+v, %v", status, err)
	}
	if err := syscall.Kill(status.Parts[0].PID, syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	v.awaits("list", "Stopped")
	v.sees("up", 0, "coracle-control-plane, gpu, 1 simulated")
	v.sees("down", 0)
	v.sees("up --simulated-only=false", 1, "created with --simulated-only=true")
	v.sees("up", 0)
	v.sees("kubectl get nodes -l pool=gpu", 0, "gpu Ready")
	v.awaits("kubectl get deployment web", "4/4")
	v.sees("delete", 0)
	v.sees("list", 0, "There is no cluster")
}

// readsTheDashboard fetches the page, which is embedded in the program.
func (v *visitor) readsTheDashboard() {
	v.t.Helper()
	cmd := v.command("dashboard")
	out, err := cmd.StdoutPipe()
	if err = errors.Join(err, cmd.Start()); err != nil {
		v.t.Fatal(err)
	}
	defer func() { _, _ = cmd.Process.Kill(), cmd.Wait() }()
	url, _ := bufio.NewReader(out).ReadString('\n') // Get refuses an empty one
	response, err := http.Get(strings.TrimSpace(url))
	if err != nil {
		v.t.Fatal(err)
	}
	defer response.Body.Close()
	if page, err := io.ReadAll(response.Body); err != nil || !strings.Contains(string(page), "<script") {
		v.t.Fatalf("the dashboard's page: %v\n%s", err, page)
	}
}

func TestSimulatedOnlyIsOfferedWhereContainersCannotRun(t *testing.T) {
	t.Parallel()
	v := newVisitor(t)
	if strings.Contains(v.sees("version", 0, "cgo"), "without cgo") {
		for _, line := range []string{"up", "up --workers 1 --simulated 1", "demo"} {
			v.sees(line, 1, "need cgo", "Linux VM", "coracle up --simulated-only")
		}
		v.sees("up --workers 0 --simulated 2", 0, "Every node is simulated", "coracle-control-plane, 2 simulated")
		v.sees("up --workers 0 --simulated 2", 0)
		v.sees("delete", 0)
	}
	v.sees("up --simulated-only --workers 0 --insecure-registry registry.invalid:5000", 0, "--insecure-registry and --registry-mirror have no effect")
}
