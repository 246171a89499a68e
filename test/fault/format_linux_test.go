package fault

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/testenv"
	"github.com/coracle/coracle/test/rig"
)

var newFixture = flag.Bool("new-fixture", false, "write the fixture of today's format to testdata, if there is none")

// A fixture is a home with one stopped cluster, and beside it what the API said of the objects. Never change or delete one.
func fixturePath(format any) string { return fmt.Sprintf("testdata/format%v.tar.gz", format) }

const fixtureObjects = "objects.json"

func TestTheStateOfEveryFormatOpens(t *testing.T) {
	t.Parallel()
	tar := testenv.NeedProgram(t, "tar")
	if _, err := os.Stat(fixturePath(spec.Format)); err != nil && *newFixture {
		writeFixture(t, tar)
	} else if err != nil {
		t.Fatalf("%v; make it with -new-fixture", err)
	}
	for _, fixture := range must(filepath.Glob(fixturePath("*")))(t) {
		t.Run(filepath.Base(fixture), func(t *testing.T) {
			c := fixtureCluster(t)
			c.Run(t, tar, "--extract", "--xattrs", "--xattrs-include=*", "--numeric-owner", "--file", fixture, "--directory", c.Home)
			giveTools(t, c)
			c.Up(t)
			stored := filepath.Join(c.Home, fixtureObjects)
			var was, is struct{ Items []map[string]any }
			check(t, json.Unmarshal(must(os.ReadFile(stored))(t), &was))
			check(t, json.Unmarshal([]byte(c.Run(t, "kubectl", "get", "-f", stored, "-o", "json")), &is))
			if len(was.Items) < 20 || len(is.Items) != len(was.Items) {
				t.Fatalf("there were %d objects, and are %d", len(was.Items), len(is.Items))
			}
			for i, object := range was.Items {
				delete(object, "status")
				delete(object["metadata"].(map[string]any), "resourceVersion")
				if !holds(is.Items[i], object) {
					t.Errorf("this was stored:\n%v\nand this is served:\n%v", object, is.Items[i])
				}
			}
			awaitFixturePod(t, c, 1)
			if got := c.Run(t, "kubectl", "exec", "app-0", "--", "/tools/toolbox", "cat", "/data", ";", "cat", "/volume/note"); got != "from the image, from the volume" {
				t.Errorf("the pod reads %q", got)
			}
			if events := c.Run(t, "kubectl", "events"); strings.Contains(events, "RuntimeRecordDamaged") {
				t.Errorf("the runtime's records were not understood:\n%s", events)
			}
		})
	}
}

// holds says whether is has all that was had. A later version may add defaults.
func holds(is, was any) bool {
	switch was := was.(type) {
	case map[string]any:
		fields, _ := is.(map[string]any)
		for name, value := range was {
			if !holds(fields[name], value) {
				return false
			}
		}
		return true
	case []any:
		items, _ := is.([]any)
		for i, value := range was {
			if len(items) != len(was) || !holds(items[i], value) {
				return false
			}
		}
		return true
	}
	return reflect.DeepEqual(is, was)
}

func fixtureCluster(t *testing.T) *rig.Cluster {
	c := rig.NewIn(t, t.TempDir())
	c.Name = "fixture"
	return c
}

func toolsDir(c *rig.Cluster) string {
	return filepath.Join(c.Dir().Node(c.Node("control-plane")).Root(), "tools")
}

// giveTools puts the toolbox on the node. It is too large to keep in a fixture.
func giveTools(t *testing.T, c *rig.Cluster) {
	check(t, os.MkdirAll(toolsDir(c), 0o755))
	c.Run(t, "cp", rig.ToolboxProgram(t), filepath.Join(toolsDir(c), "toolbox"))
}

func awaitFixturePod(t *testing.T, c *rig.Cluster, restarts int32) {
	testenv.Eventually(t, "the fixture's pod runs", func() error {
		pod, err := c.Client.CoreV1().Pods(corev1.NamespaceDefault).Get(t.Context(), "app-0", metav1.GetOptions{})
		if err != nil {
			return err
		}
		return unless(rig.Ready(pod) && pod.Status.ContainerStatuses[0].RestartCount == restarts, "its status is %s", pod.Status.String())
	})
}

func writeFixture(t *testing.T, tar string) {
	const manifest = "testdata/objects.yaml"
	c := fixtureCluster(t)
	c.Run(t, "coracle", "image", "load", imageArchive(t, "fixture:1", "from the image, "))
	c.Up(t, "--nodes", "1")
	giveTools(t, c)
	// The custom resource is refused until its definition is served.
	testenv.Eventually(t, "the objects are applied", func() error { return fails(c, "kubectl", "apply", "-f", manifest) })
	awaitFixturePod(t, c, 0)
	c.Run(t, "kubectl", "exec", "app-0", "--", "/tools/toolbox", "write", "/volume/note", "from the volume")
	check(t, os.WriteFile(filepath.Join(c.Home, fixtureObjects), []byte(c.Run(t, "kubectl", "get", "-f", manifest, "-o", "json")), 0o600))
	c.Run(t, "coracle", "down")

	described := must(c.Dir().Load())(t)
	described.Kubeconfigs = nil
	check(t, c.Dir().Save(described))
	for _, path := range []string{
		toolsDir(c), c.Dir().Home().Programs(), filepath.Dir(c.Dir().Program()), filepath.Dir(c.Dir().Log("")), c.Dir().Kubeconfig(),
	} {
		check(t, os.RemoveAll(path))
	}
	c.Run(t, tar, "--create", "--gzip", "--sparse", "--xattrs", "--numeric-owner", "--file", fixturePath(spec.Format), "--directory", c.Home, ".")
	c.Run(t, "coracle", "delete")
}
