package fault

import (
	"path"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/prometheus/procfs"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/internal/cluster/control"
	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/testenv"
	"github.com/coracle/coracle/test/rig"
)

// parts asks the supervisor itself, which is quicker than running `status`.
func parts(t *testing.T, c *rig.Cluster) []control.Part {
	t.Helper()
	return must(control.Ask(t.Context(), c.Dir(), control.Request{Action: control.Look}))(t).Parts
}

// pidOf is 0 while the part does not run. node matters only to a part that belongs to one.
func pidOf(t *testing.T, c *rig.Cluster, name, node string) int {
	t.Helper()
	all := parts(t, c)
	return all[slices.IndexFunc(all, func(p control.Part) bool { return p.Name == name && (p.Node == "" || p.Node == node) })].PID
}

// kill ends a part, and returns once it runs again. Only the supervisor needs `up` for that.
func kill(t *testing.T, c *rig.Cluster, name, node string) {
	t.Helper()
	if name == spec.Supervisor {
		cutPower(t, c)
		c.Up(t)
		return
	}
	old := awaitOther(t, c, name, node, 0)
	check(t, syscall.Kill(old, syscall.SIGKILL))
	awaitOther(t, c, name, node, old)
}

func awaitOther(t *testing.T, c *rig.Cluster, name, node string, old int) (pid int) {
	t.Helper()
	testenv.Eventually(t, "a new "+name+" runs", func() error {
		pid = pidOf(t, c, name, node)
		return unless(pid != 0 && pid != old, "its process is %d", pid)
	})
	return pid
}

// cutPower kills the supervisor, and waits until every other process has gone with it.
func cutPower(t *testing.T, c *rig.Cluster) {
	t.Helper()
	all := processes(t, c)
	check(t, syscall.Kill(all[0].PID, syscall.SIGKILL))
	awaitEnd(t, all)
}

func awaitEnd(t *testing.T, all []procfs.ProcStat) {
	t.Helper()
	for _, was := range all {
		testenv.Eventually(t, "every process has ended", func() error {
			proc, err := procfs.NewProc(was.PID)
			if err != nil {
				return nil
			}
			now, err := proc.Stat()
			// The first thread is a zombie while the last still holds the files.
			return unless(err != nil || now.Starttime != was.Starttime || now.State == "Z" && now.NumThreads == 1, "%s (%d) runs", was.Comm, was.PID)
		})
	}
}

// processes are the supervisor, first, and all its living descendants.
func processes(t *testing.T, c *rig.Cluster) (family []procfs.ProcStat) {
	t.Helper()
	supervisor, children := pidOf(t, c, spec.Supervisor, ""), map[int][]procfs.ProcStat{}
	for _, proc := range must(procfs.AllProcs())(t) {
		if stat, err := proc.Stat(); err == nil && stat.PID == supervisor {
			family = append(family, stat)
		} else if err == nil && stat.State != "Z" {
			children[stat.PPID] = append(children[stat.PPID], stat)
		}
	}
	for i := 0; i < len(family); i++ {
		family = append(family, children[family[i].PID]...)
	}
	return family
}

// realContainers asks the kernel: each process that is not a part has its container's ID as its cgroup's name.
func realContainers(t *testing.T, c *rig.Cluster) (ids []string) {
	t.Helper()
	rig.Need(t, rig.Limits)
	own := parts(t, c)
	for _, stat := range processes(t, c) {
		proc, err := procfs.NewProc(stat.PID)
		if err != nil || slices.ContainsFunc(own, func(p control.Part) bool { return p.PID == stat.PID }) {
			continue
		}
		groups, _ := proc.Cgroups() // it may have ended
		if i := slices.IndexFunc(groups, func(g procfs.Cgroup) bool { return strings.Contains(g.Path, c.Dir().CgroupName()) }); i >= 0 {
			ids = append(ids, path.Base(groups[i].Path))
		}
	}
	slices.Sort(ids)
	return ids
}

// reportedContainers are those that the pods' statuses call running.
func reportedContainers(pods []corev1.Pod) (ids []string) {
	for _, pod := range pods {
		for _, status := range pod.Status.ContainerStatuses {
			if status.State.Running != nil {
				ids = append(ids, path.Base(status.ContainerID))
			}
		}
	}
	slices.Sort(ids)
	return ids
}

// awaitAgreement waits until the containers that run are exactly those that the API reports: none twice, none orphaned.
func awaitAgreement(t *testing.T, c *rig.Cluster) {
	t.Helper()
	testenv.Eventually(t, "the API reports the containers that run", func() error {
		pods, err := c.Client.CoreV1().Pods("").List(t.Context(), metav1.ListOptions{})
		if err != nil {
			return err
		}
		running, reported := realContainers(t, c), reportedContainers(pods.Items)
		return unless(slices.Equal(running, reported), "these run:\n%v\nand these are reported:\n%v", running, reported)
	})
}
