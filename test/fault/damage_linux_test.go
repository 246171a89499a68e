package fault

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/coracle/coracle/test/rig"
)

// The object store's own tests try many more kinds of damage to its files.
func TestDamagedAndNewerStateIsRefusedAndLeftAsItIs(t *testing.T) {
	t.Parallel()
	c := rig.NewIn(t, t.TempDir())
	c.Run(t, "coracle", "image", "load", rig.ToolboxArchive(t))
	c.Up(t, "--nodes", "1")
	c.Run(t, "kubectl", "create", "configmap", "kept")
	c.Run(t, "coracle", "down")

	type spoiler func(whole []byte) []byte
	halve := func(whole []byte) []byte { return whole[:len(whole)/2] }
	replace := func(old, with string) spoiler {
		return func(whole []byte) []byte { return bytes.Replace(whole, []byte(old), []byte(with), 1) }
	}
	own := func(name string) string { return filepath.Join(string(c.Dir()), name) }
	index := filepath.Join(c.Home, "images", "index.json")
	restore, reload, newer := []string{"is damaged", "backup", "start afresh"}, []string{"is damaged", "load your images again"}, []string{"format 2", "newer Coracle"}
	undecodable := append([]string{"one of its configmaps"}, restore...)
	for _, damage := range []struct {
		path string
		// spoil is nil for a path that is lost.
		spoil spoiler
		want  []string
	}{
		{own("cluster.json"), nil, restore},
		{own("cluster.json"), halve, restore},
		{own("cluster.json"), replace(`"api"`, `"apj"`), restore},
		{own("cluster.json"), replace(`"format": 1`, `"format": 2`), newer},
		{own("secrets.json"), nil, restore},
		{own("secrets.json"), halve, restore},
		{own("secrets.json"), replace("LS0t", "AAAA"), restore},
		{own("etcd"), nil, restore},
		{own("etcd/member/wal"), nil, restore},
		{own("etcd/member/snap/db"), func(whole []byte) []byte { return whole[:20000] }, restore},
		{own("etcd/member/snap/db"), func(whole []byte) []byte {
			return bytes.ReplaceAll(whole, []byte("\x09ConfigMap"), []byte("\x09ConfigMop"))
		}, undecodable},
		{own("etcd.format"), replace("1", "2"), newer},
		{index, nil, reload},
		{index, halve, reload},
		{index, replace(`"format":1`, `"format":2`), newer},
	} {
		aside := filepath.Join(c.Home, "aside")
		check(t, os.Rename(damage.path, aside))
		var spoiled []byte
		if damage.spoil != nil {
			spoiled = damage.spoil(must(os.ReadFile(aside))(t))
			check(t, os.WriteFile(damage.path, spoiled, 0o600))
		}
		wantError(t, fails(c, "coracle", "up"), damage.want...)
		// etcd has opened a database whose objects cannot be decoded, and so has written to it.
		if after, err := os.ReadFile(damage.path); !bytes.Equal(after, spoiled) && damage.want[0] != undecodable[0] || os.IsNotExist(err) != (damage.spoil == nil) {
			t.Fatalf("up changed the damaged %s (%v)", damage.path, err)
		}
		check(t, os.Rename(aside, damage.path))
	}
	c.Up(t)
	c.Run(t, "kubectl", "get", "configmap", "kept")

	for _, layer := range below(filepath.Join(c.Home, "images", "layers"), func(entry fs.DirEntry) bool { return len(entry.Name()) == 64 }) {
		check(t, os.RemoveAll(layer))
	}
	ns := c.Namespace(t)
	ns.Kubectl("run", "app", "--image", rig.Toolbox)
	ns.AwaitOutput("the image is damaged.*load it again", "events", "--for", "pod/app")
	c.Run(t, "coracle", "image", "load", rig.ToolboxArchive(t))
	ns.AwaitReady("run=app", 1)

	// However damaged a cluster is, it can be deleted.
	check(t, os.Remove(own("secrets.json")))
	check(t, os.Truncate(own("cluster.json"), 10))
	c.Run(t, "coracle", "delete")
	wantError(t, fails(c, "coracle", "status"), "there is no cluster")
}
