package e2e

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/containerd/console"
	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/internal/testenv"
	"github.com/coracle/coracle/test/rig"
)

// streamer runs kubectl over one protocol.
type streamer struct {
	*rig.Namespace
	t         *testing.T
	webSocket bool
}

func overBothProtocols(t *testing.T, test func(*testing.T, streamer)) {
	t.Parallel()
	for name, webSocket := range map[string]bool{"WebSocket": true, "SPDY": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, streamer{rig.Shared(t).Namespace(t), t, webSocket})
		})
	}
}

func (s streamer) command(args ...string) *exec.Cmd {
	cmd := s.Cluster.Command(slices.Concat([]string{"kubectl", "--namespace", s.Name}, args)...)
	cmd.Env = append(cmd.Env, fmt.Sprint("KUBECTL_REMOTE_COMMAND_WEBSOCKETS=", s.webSocket), fmt.Sprint("KUBECTL_PORT_FORWARD_WEBSOCKETS=", s.webSocket))
	return cmd
}

func (s streamer) run(stdin []byte, args ...string) (stdout, stderr string, code int) {
	var out, errs strings.Builder
	cmd := s.command(args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(stdin), &out, &errs
	if err := cmd.Run(); cmd.ProcessState == nil {
		s.t.Fatal(err)
	}
	return out.String(), errs.String(), cmd.ProcessState.ExitCode()
}

// start runs a command in the background, until the test ends at the latest.
func (s streamer) start(cmd *exec.Cmd) {
	if err := cmd.Start(); err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() {
		_ = cmd.Process.Kill() // it may have ended
		_ = cmd.Wait()
	})
}

// follow starts kubectl and returns what it prints.
func (s streamer) follow(args ...string) (*exec.Cmd, *bufio.Scanner) {
	cmd := s.command(args...)
	out, err := cmd.StdoutPipe()
	if err != nil {
		s.t.Fatal(err)
	}
	s.start(cmd)
	return cmd, bufio.NewScanner(out)
}

// onTerminal starts kubectl on a terminal of 100 by 30.
func (s streamer) onTerminal(args ...string) (*exec.Cmd, console.Console, *bufio.Scanner) {
	terminal, path, err := console.NewPty()
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { _ = terminal.Close() })
	tty, err := os.OpenFile(path, os.O_RDWR|syscall.O_NOCTTY, 0)
	if err = errors.Join(err, terminal.Resize(console.WinSize{Width: 100, Height: 30})); err != nil {
		s.t.Fatal(err)
	}
	defer tty.Close()
	cmd := s.command(args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = tty, tty, tty, &syscall.SysProcAttr{Setsid: true, Setctty: true}
	s.start(cmd)
	return cmd, terminal, bufio.NewScanner(terminal)
}

// expect reads lines up to one that matches, and returns the pattern's groups.
func (s streamer) expect(lines *bufio.Scanner, pattern string) []string {
	s.t.Helper()
	var seen []string
	for lines.Scan() {
		if groups := regexp.MustCompile(pattern).FindStringSubmatch(lines.Text()); groups != nil {
			return groups
		}
		seen = append(seen, lines.Text())
	}
	s.t.Fatalf("no line matches %q in %q", pattern, seen)
	return nil
}

func (s streamer) runPod(flags []string, words ...string) {
	s.Kubectl(slices.Concat([]string{"run", "p", "--image", rig.Toolbox}, flags, []string{"--"}, words)...)
	s.AwaitPod("p", "is Ready", rig.Ready)
}

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // it never fails
	return data
}

func TestExec(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, s streamer) {
		s.runPod(nil, "sleep")
		out, errs, code := s.run(nil, "exec", "p", "--", "toolbox", "echo", "a b&c", ";", "complain", "oh", ";", "exit", "7")
		if out != "a b&c\n" || errs != "oh\ncommand terminated with exit code 7\n" || code != 7 {
			t.Errorf("got %q, %q and code %d", out, errs, code)
		}
		data := noise(3 << 20)
		if out, errs, code := s.run(data, "exec", "-i", "p", "--", "toolbox", "cat"); out != string(data) || code != 0 {
			t.Errorf("%d of %d bytes came back, with code %d: %s", len(out), len(data), code, errs)
		}
		if _, errs, code := s.run(nil, "exec", "p", "--", "nothing"); code == 0 || !strings.Contains(errs, "executable file not found") {
			t.Errorf("a missing program gave code %d: %s", code, errs)
		}
		cmd, terminal, lines := s.onTerminal("exec", "-it", "p", "--", "toolbox", "await-size", "100x30", ";", "await-size", "50x20")
		s.expect(lines, "100x30")
		if err := terminal.Resize(console.WinSize{Width: 50, Height: 20}); err != nil {
			t.Fatal(err)
		}
		s.expect(lines, "50x20")
		if err := cmd.Wait(); err != nil {
			t.Error(err)
		}
	})
}

func TestAttachAndRunInteractively(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, s streamer) {
		s.runPod([]string{"--stdin", "--attach=false", "--restart=Never"}, "line")
		if out, errs, _ := s.run([]byte("hello\n"), "attach", "-i", "p"); out != "heard hello\n" {
			t.Errorf("attach printed %q and %q", out, errs)
		}
		s.AwaitPod("p", "succeeds", func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodSucceeded })

		cmd, terminal, lines := s.onTerminal("run", "shell", "-it", "--rm", "--restart=Never", "--image", rig.Toolbox, "--", "await-size", "100x30", ";", "line", ";", "exit", "3")
		s.expect(lines, "^100x30")
		if _, err := io.WriteString(terminal, "typed\r"); err != nil {
			t.Fatal(err)
		}
		s.expect(lines, "heard typed")
		s.expect(lines, `pod "shell" deleted`)
		if err := cmd.Wait(); cmd.ProcessState.ExitCode() != 3 {
			t.Errorf("run ended with %v, want code 3", err)
		}
	})
}

func TestCopy(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, s streamer) {
		s.Apply(`
{apiVersion: v1, kind: ConfigMap, metadata: {name: tar}, data: {tar: "#!/bin/toolbox tar\n"}}
---
apiVersion: v1
kind: Pod
metadata: {name: p}
spec:
  containers: [{name: c, image: %q, env: [{name: PATH, value: "/bin:/scripts"}], volumeMounts: [{name: tar, mountPath: /scripts}]}]
  volumes: [{name: tar, configMap: {name: tar, defaultMode: 0755}}]`, rig.Toolbox)
		s.AwaitPod("p", "is Ready", rig.Ready)
		data, there, back := noise(2<<20), filepath.Join(t.TempDir(), "there"), filepath.Join(t.TempDir(), "back")
		if err := os.WriteFile(there, data, 0o600); err != nil {
			t.Fatal(err)
		}
		for _, args := range [][]string{{"cp", there, "p:/tmp/copy"}, {"cp", "p:/tmp/copy", back}} {
			if _, errs, code := s.run(nil, args...); code != 0 {
				t.Fatalf("%v: %s", args, errs)
			}
		}
		if got, err := os.ReadFile(back); !bytes.Equal(got, data) {
			t.Errorf("%d of %d bytes came back (%v)", len(got), len(data), err)
		}
	})
}

func TestPortForward(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, s streamer) {
		s.runPod(nil, "serve", "127.0.0.1:8080")
		testenv.Eventually(t, "the pod listens", func() error {
			_, err := s.Exec("p", "get", "http://127.0.0.1:8080")
			return err
		})
		_, lines := s.follow("port-forward", "--address", "127.0.0.1", "p", ":8080")
		address := s.expect(lines, `Forwarding from (\S+)`)[1]
		client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: testenv.Patience}
		for range 3 {
			response, err := client.Get("http://" + address)
			if err != nil {
				t.Fatal(err)
			}
			body, err := io.ReadAll(response.Body)
			if err = errors.Join(err, response.Body.Close()); err != nil || string(body) != "p\n" {
				t.Errorf("got %q (%v)", body, err)
			}
		}
	})
}

func TestLogOptions(t *testing.T) {
	t.Parallel()
	s := streamer{Namespace: rig.Shared(t).Namespace(t), t: t}
	s.runPod(nil, "echo", "one", ";", "echo", "two", ";", "await", "/tmp/go", ";", "echo", "last", ";", "exit", "1")
	s.AwaitOutput("^one\ntwo$", "logs", "p")
	for flag, want := range map[string]string{
		"--tail=1":                          "^two\n$",
		"--limit-bytes=5":                   "^one\nt$",
		"--since=1h":                        "^one\ntwo\n$",
		"--since-time=2200-01-01T00:00:00Z": "^$",
		"--timestamps":                      `^(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{9}\S+ \w+\n){2}$`,
		"--previous":                        `^Error from server \(BadRequest\): previous terminated container "p" in pod "p" not found\n$`,
	} {
		if out, errs, _ := s.run(nil, "logs", "p", flag); !regexp.MustCompile(want).MatchString(out + errs) {
			t.Errorf("%s printed %q, want %s", flag, out+errs, want)
		}
	}
	_, _ = s.Exec("p", "write", "/tmp/go") // the container may end before this does
	s.AwaitOutput("^one\ntwo\nlast$", "logs", "p", "--previous")

	s.Kubectl("run", "absent", "--image", "absent:1")
	testenv.Eventually(t, "logs says why there are none", func() error {
		if _, errs, _ := s.run(nil, "logs", "absent"); !strings.Contains(errs, `container "absent" in pod "absent" is waiting to start: `) || !strings.Contains(errs, "pull") {
			return errors.New(errs)
		}
		return nil
	})
}

func TestFollowingALogAcrossRotationUntilTheExit(t *testing.T) {
	t.Parallel()
	const lines = 25_000 // two and a half files
	s := streamer{Namespace: rig.Shared(t).Namespace(t), t: t}
	s.runPod([]string{"--restart=Never"}, "echo", "waiting", ";", "await", "/tmp/go", ";", "count", strconv.Itoa(lines))
	cmd, log := s.follow("logs", "-f", "p")
	s.expect(log, "^waiting$")
	_, _ = s.Exec("p", "write", "/tmp/go") // the container may end before this does
	n := 0
	for ; log.Scan(); n++ {
		if got := strings.TrimSpace(log.Text()); got != strconv.Itoa(n) {
			t.Fatalf("line %d is %q", n, got)
		}
	}
	if err := cmd.Wait(); err != nil || n != lines {
		t.Errorf("got %d of %d lines (%v)", n, lines, err)
	}
	if kept := len(s.Kubectl("logs", "p")); kept > 10<<20 {
		t.Errorf("the log was not rotated: it has %d bytes", kept)
	}
}

func TestASimulatedNodeSaysThatItHasNoStreams(t *testing.T) {
	t.Parallel()
	s := streamer{Namespace: rig.Start(t, "--workers", "0", "--simulated", "1").Namespace(t), t: t, webSocket: true}
	s.runPod([]string{"--overrides", `{"spec": {"nodeSelector": {"coracle.dev/simulated": "true"}, "tolerations": [{"operator": "Exists"}]}}`}, "sleep")
	for _, args := range [][]string{{"logs", "p"}, {"exec", "p", "--", "toolbox"}, {"attach", "p"}, {"port-forward", "p", ":80"}} {
		if _, errs, code := s.run(nil, args...); code == 0 || !strings.Contains(errs, "is simulated") {
			t.Errorf("%s ended with code %d: %s", args[0], code, errs)
		}
	}
	s.AwaitOutput(`p +0m +0Mi`, "top", "pods")
}
