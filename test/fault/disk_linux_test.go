package fault

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/internal/cluster/spec"
	it "github.com/coracle/coracle/internal/runtime/image/imagetest"
	"github.com/coracle/coracle/internal/testenv"
	"github.com/coracle/coracle/test/rig"
)

// smallDisk mounts a tmpfs with room for the program and a cluster. fill takes all that is left.
func smallDisk(t *testing.T) (dir string, fill, empty func()) {
	testenv.NeedRoot(t)
	dir = t.TempDir()
	size := must(os.Stat(rig.Program(t)))(t).Size() + 96<<20
	check(t, syscall.Mount("tmpfs", dir, "tmpfs", 0, fmt.Sprint("size=", size)))
	t.Cleanup(func() { check(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	filler := filepath.Join(dir, "filler")
	fill = func() {
		file := must(os.OpenFile(filler, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600))(t)
		defer file.Close()
		var err error
		for zeros, written := make([]byte, 1<<20), int64(0); err == nil && written <= size; written += int64(len(zeros)) {
			_, err = file.Write(zeros)
		}
		if !errors.Is(err, syscall.ENOSPC) {
			t.Fatalf("filling the disk ended with %v", err)
		}
	}
	return dir, fill, func() { check(t, os.Remove(filler)) }
}

func imageArchive(t *testing.T, name, content string) string {
	path := filepath.Join(t.TempDir(), "image.tar")
	check(t, os.WriteFile(path, it.Saved(t, map[string]v1.Image{name: it.Holding(t, content)}), 0o600))
	return path
}

func TestAFullDiskIsExplainedAndCorruptsNothing(t *testing.T) {
	t.Parallel()
	disk, fill, empty := smallDisk(t)
	c := rig.NewIn(t, filepath.Join(disk, "home"))
	spare, late := imageArchive(t, "spare:1", "spare"), imageArchive(t, "late:1", strings.Repeat("late", 1<<20))
	c.Run(t, "coracle", "image", "load", rig.ToolboxArchive(t), spare)

	fill()
	wantError(t, fails(c, "coracle", "up", "--nodes", "1"), "no space left", "ake room")
	wantError(t, fails(c, "coracle", "status"), "there is no cluster")
	wantError(t, fails(c, "coracle", "image", "load", late), "no space left", "Make room")
	c.Run(t, "coracle", "image", "remove", "spare:1")
	empty()

	c.Up(t, "--nodes", "1")
	ns := c.Namespace(t)
	ns.Apply(workloads, rig.Toolbox)
	containers := reportedContainers(ns.AwaitReady("app", 4))
	objects := c.Client.CoreV1().ConfigMaps(ns.Name)
	kept := must(objects.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "kept"}}, metav1.CreateOptions{}))(t)
	controlPlane := pidOf(t, c, spec.ControlPlane, "")

	fill()
	_, err := ns.Try("create", "configmap", "refused")
	wantError(t, err, "no space left", "make room")
	if status := c.Run(t, "coracle", "status"); !strings.Contains(status, "no space left") {
		t.Errorf("the status does not tell:\n%s", status)
	}
	// Deleting a pod is how a user makes room.
	fill()
	ns.Kubectl("delete", "daemonset", "steady")
	ns.AwaitReady("app", 3)
	// Updates go on until what was set aside is used up.
	testenv.Eventually(t, "updates are refused", func() error {
		next := kept.DeepCopy()
		next.Data = map[string]string{"value": strings.Repeat(kept.ResourceVersion+" ", 200_000/len(kept.ResourceVersion))}
		if next, err = objects.Update(t.Context(), next, metav1.UpdateOptions{}); err == nil {
			kept = next
		}
		return unless(err != nil, "they are not")
	})
	wantError(t, err, "no space left")
	ns.Kubectl("get", "pods")
	empty()
	ns.Kubectl("create", "configmap", "refused")
	if running := realContainers(t, c); pidOf(t, c, spec.ControlPlane, "") != controlPlane ||
		len(slices.DeleteFunc(containers, func(id string) bool { return !slices.Contains(running, id) })) != 3 {
		t.Error("the control plane and the containers should have run on")
	}

	// The control plane has to start on a full disk.
	fill()
	kill(t, c, spec.ControlPlane, "")
	wantError(t, fails(c, "coracle", "up"), "no space left", "make room")
	c.Run(t, "coracle", "down")
	fill()
	wantError(t, fails(c, "coracle", "up"), "no space left", "make room")
	empty()

	c.Up(t)
	if got := must(c.Client.CoreV1().ConfigMaps(ns.Name).Get(t.Context(), "kept", metav1.GetOptions{}))(t); got.Data["value"] != kept.Data["value"] {
		t.Errorf("the last acknowledged update was %s, and the object is at %s", kept.ResourceVersion, got.ResourceVersion)
	}
	c.Run(t, "coracle", "image", "load", late)
	ns.Kubectl("scale", "deployment", "web", "--replicas", "4")
	ns.AwaitReady("app=web", 4)
	awaitAgreement(t, c)
	fill()
	c.Run(t, "coracle", "delete")
}
