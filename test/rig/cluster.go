package rig

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/coracle/coracle/internal/cluster/control"
	"github.com/coracle/coracle/internal/cluster/spec"
)

// Cluster is a cluster of the real program.
type Cluster struct {
	Name    string
	Program string
	// Home is its CORACLE_HOME, if that is not the one that tests share.
	Home string
	// Config and Client are the administrator's, with no rate limit. Up sets them.
	Config *rest.Config
	Client kubernetes.Interface
	// Env is added to the environment of its commands.
	Env []string

	// as is who runs its commands, if not the test's own user.
	as *account
	// enter are the words that put a command on a Host.
	enter []string
}

var serial atomic.Int64

var shared = sync.OnceValues(func() (*Cluster, error) {
	program, _ := buildProgram()
	c := &Cluster{Name: "shared", Program: program}
	return c, c.up()
})

// Shared returns the three-node cluster that tests share. A test keeps to its
// own Namespace there, and leaves the nodes and processes alone.
func Shared(t testing.TB) *Cluster {
	t.Helper()
	needMachine(t)
	return must(t, shared)
}

// Start gives the test a cluster of its own, started with these flags.
func Start(t testing.TB, flags ...string) *Cluster {
	t.Helper()
	c := New(t)
	c.Up(t, flags...)
	return c
}

// New names a cluster that does not exist yet, and is deleted when the test ends.
func New(t testing.TB) *Cluster {
	t.Helper()
	needMachine(t)
	return named(t, &Cluster{Program: Program(t)})
}

func named(t testing.TB, c *Cluster) *Cluster {
	c.Name = fmt.Sprintf("c%d", serial.Add(1))
	t.Cleanup(func() {
		if t.Failed() {
			c.showLogs(t)
		}
		c.Run(t, "coracle", "delete")
	})
	return c
}

// NewIn is New in a home of the test's own, which has no images.
func NewIn(t testing.TB, home string) *Cluster {
	t.Helper()
	c := New(t)
	c.Home = home
	return c
}

// Up creates or resumes the cluster.
func (c *Cluster) Up(t testing.TB, flags ...string) {
	t.Helper()
	if err := c.up(flags...); err != nil {
		t.Fatal(err)
	}
}

func (c *Cluster) up(flags ...string) (err error) {
	if _, err := c.Try(append([]string{"coracle", "up"}, flags...)...); err != nil {
		return err
	}
	return c.Connect()
}

// Connect sets Config and Client for a cluster that is running.
func (c *Cluster) Connect() (err error) {
	if c.Config, err = clientcmd.BuildConfigFromFlags("", c.Dir().Kubeconfig()); err != nil {
		return err
	}
	c.Config.QPS = -1
	c.Client, err = kubernetes.NewForConfig(c.Config)
	return err
}

// scratch holds the home and the kubeconfigs of whoever runs the cluster's commands.
func (c *Cluster) scratch() string {
	if c.as != nil {
		return c.as.dir
	}
	return scratch
}

// Dir is the cluster's state directory.
func (c *Cluster) Dir() spec.Dir {
	return spec.Home(cmp.Or(c.Home, filepath.Join(c.scratch(), "home"))).Cluster(c.Name)
}

// Node gives a node's full name, for "control-plane", "worker" or "worker2".
func (c *Cluster) Node(role string) string { return c.Name + "-" + role }

// UserKubeconfig is what $KUBECONFIG names for this cluster's commands.
func (c *Cluster) UserKubeconfig() string { return filepath.Join(c.scratch(), c.Name+".kubeconfig") }

// Command prepares a command that acts on this cluster. The first word is
// "coracle", "kubectl" for the built-in one, or the path of another program.
func (c *Cluster) Command(words ...string) *exec.Cmd {
	switch words[0] {
	case "coracle":
		words = slices.Concat([]string{c.Program, "--name", c.Name}, words[1:])
	case "kubectl":
		words = slices.Concat([]string{c.Program, "--name", c.Name}, words)
	}
	words = slices.Concat(c.enter, words)
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Env = append(os.Environ(), "CORACLE_OFFLINE=1", "CORACLE_HOME="+string(c.Dir().Home()), "KUBECONFIG="+c.UserKubeconfig(),
		"KUBECACHEDIR="+filepath.Join(c.scratch(), "cache"), "KUBERC=off")
	if c.as != nil {
		c.as.own(cmd)
	}
	cmd.Env = append(cmd.Env, c.Env...)
	return cmd
}

// Try runs a Command, and returns its trimmed standard output. An error holds all that it printed.
func (c *Cluster) Try(words ...string) (string, error) { return output(c.Command(words...)) }

// Run is Try for a command that must succeed.
func (c *Cluster) Run(t testing.TB, words ...string) string {
	t.Helper()
	return must(t, func() (string, error) { return c.Try(words...) })
}

// Parts lists the cluster's processes.
func (c *Cluster) Parts(t testing.TB) []control.Part {
	t.Helper()
	var status struct{ Parts []control.Part }
	if err := json.Unmarshal([]byte(c.Run(t, "coracle", "status", "-o", "json")), &status); err != nil {
		t.Fatal(err)
	}
	return status.Parts
}

// PID is the process id of a part. node is empty for a part that belongs to none.
func (c *Cluster) PID(t testing.TB, name, node string) int {
	t.Helper()
	for _, part := range c.Parts(t) {
		if part.Name == name && part.Node == node && part.PID > 0 {
			return part.PID
		}
	}
	t.Fatalf("no %s %s is running", node, name)
	return 0
}

var crash = regexp.MustCompile(`(?m)^(panic|fatal error): `)

func (c *Cluster) showLogs(t testing.TB) {
	logs, _ := filepath.Glob(c.Dir().Log("*")) // the pattern is valid
	for _, path := range logs {
		if text, err := os.ReadFile(path); err == nil && len(text) > 0 {
			if at := crash.FindIndex(text); at != nil {
				t.Logf("a crash in %s:\n%s", filepath.Base(path), text[at[0]:min(at[0]+4000, len(text))])
			}
			t.Logf("the end of %s:\n%s", filepath.Base(path), strings.TrimSpace(string(text[max(len(text)-1500, 0):])))
		}
	}
}
