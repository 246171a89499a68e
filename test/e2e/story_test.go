package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/coracle/coracle/internal/cluster/control"
	"github.com/coracle/coracle/internal/testenv"
	"github.com/coracle/coracle/test/rig"
)

func TestTheDrainStory(t *testing.T) {
	t.Parallel()
	t.Run("built-in kubectl", func(t *testing.T) { tellStory(t, rig.New(t), "kubectl") })
	t.Run("stock kubectl", func(t *testing.T) { tellStory(t, rig.New(t), testenv.NeedProgram(t, "kubectl")) })
	t.Run("user with subordinate ids", func(t *testing.T) { tellStory(t, rig.NewAs(t, rig.ManyIDs), "kubectl") })
	t.Run("user with one id", func(t *testing.T) { tellStory(t, rig.NewAs(t, rig.OneID), "kubectl") })
}

func tellStory(t *testing.T, c *rig.Cluster, program string) {
	t.Parallel()
	const others = "apiVersion: v1\nkind: Config\ncurrent-context: \"\"\nclusters: []\ncontexts: []\nusers:\n- name: me # mine\n  user: {}\n"
	c.WriteFile(t, c.UserKubeconfig(), others)
	kubectl := func(line string) string { return c.Run(t, append([]string{program}, strings.Fields(line)...)...) }
	until := func(line, pattern string) (match []string) {
		t.Helper()
		testenv.Eventually(t, line+" prints "+pattern, func() error {
			out, err := c.Try(append([]string{program}, strings.Fields(line)...)...)
			if match = regexp.MustCompile(pattern).FindStringSubmatch(out); err == nil && match == nil {
				return fmt.Errorf("it prints:\n%s", out)
			}
			return err
		})
		return match
	}
	const pods = "get pods -o wide --no-headers"
	worker, worker2 := c.Node("worker"), c.Node("worker2")

	c.Up(t)
	kubectl("create deployment web --image " + rig.Toolbox + " -- toolbox serve :80")
	until(pods, `^web-\S+ +1/1 +Running +0 +\S+ +10\.244\.\d+\.\d+ +`+worker+` `)
	kubectl("drain " + worker + " --ignore-daemonsets")
	web := until(pods, `^(web-\S+) +1/1 +Running +0 +\S+ +(\S+) +`+worker2+` `)
	until("logs "+web[1], `^serving on :80$`)

	kubectl("cordon " + worker2)
	kubectl("create deployment late --image " + rig.Toolbox)
	until(pods, `late-\S+ +0/1 +Pending .*\n`+web[1]+` +1/1 +Running`)
	until("describe pods -l app=late", `FailedScheduling .* 0/3 nodes are available: 1 node\(s\) had untolerated taint.*, 2 node\(s\) were unschedulable`)
	kubectl("uncordon " + worker)
	until(pods, `late-\S+ +1/1 +Running .* `+worker+` `)
	until("exec deployment/late -- toolbox get http://"+web[2], `^`+web[1]+`$`)

	parts := c.Parts(t)
	c.Run(t, "coracle", "down")
	wantNothingLeft(t, c, parts)
	c.Up(t)
	until(pods, `late-\S+ +1/1 +Running +1 .*\n`+web[1]+` +1/1 +Running +1 `)

	parts = c.Parts(t)
	c.Run(t, "coracle", "delete")
	wantNothingLeft(t, c, parts)
	if _, err := os.Stat(string(c.Dir())); !os.IsNotExist(err) {
		t.Errorf("the state is still there: %v", err)
	}
	if after, err := os.ReadFile(c.UserKubeconfig()); err != nil || string(after) != others {
		t.Errorf("the user's kubeconfig is now %q, %v", after, err)
	}
}

// wantNothingLeft looks for the cluster's processes, mounts and cgroups. A
// container that lived on would keep its cgroup from being removed.
func wantNothingLeft(t *testing.T, c *rig.Cluster, parts []control.Part) {
	t.Helper()
	for _, part := range parts {
		if line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", part.PID)); strings.Contains(string(line), string(c.Dir())) {
			t.Errorf("the %s is still running: %q", part.Name, line)
		}
	}
	if mounts, err := os.ReadFile("/proc/self/mountinfo"); err != nil || strings.Contains(string(mounts), string(c.Dir())) {
		t.Errorf("something is still mounted, or %v:\n%s", err, mounts)
	}
	_ = filepath.WalkDir("/sys/fs/cgroup", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !strings.HasPrefix(entry.Name(), "coracle-") || strings.HasSuffix(entry.Name(), ".scope") {
			return nil // other clusters' cgroups come and go meanwhile
		}
		if entry.Name() == c.Dir().CgroupName() {
			t.Errorf("cgroup %s is left", path)
		}
		return fs.SkipDir
	})
}
