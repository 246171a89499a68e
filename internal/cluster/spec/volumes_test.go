package spec

import (
	"net/netip"
	"os"
	"path/filepath"
	"testing"

	"github.com/coracle/coracle/internal/network/addressing"
)

func TestRemoveVolumeFollowsMountsAndNoLinks(t *testing.T) {
	dir, outside := Home(t.TempDir()).Cluster("c"), t.TempDir()
	mounted, linked := filepath.Join(outside, "mounted"), filepath.Join(outside, "linked")
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	must(os.MkdirAll(dir.Node("linked").Root(), 0o700))
	must(os.Symlink(linked, filepath.Join(dir.Node("linked").Root(), "disks")))
	must(dir.Save(&Cluster{Format: Format, API: netip.AddrPortFrom(Loopback(), APIPort), Network: addressing.Default(), Nodes: []Node{
		{Name: "plain"}, {Name: "linked"}, {Name: "mounted", Mounts: []Mount{{HostPath: mounted, NodePath: "/disks/"}}},
	}}))
	for _, test := range []struct {
		node, nodePath, parent string
		removed, fails         bool
	}{
		{"plain", "/disks/v", filepath.Join(dir.Node("plain").Root(), "disks"), true, false},
		{"mounted", "/disks/v", mounted, true, false},
		{"", SharedVolumesPath + "/v", dir.SharedVolumes(), true, false},
		{"linked", "/disks/v", linked, false, true},
		{"../../..", "/disks/v", filepath.Join(dir.Node("../../..").Root(), "disks"), false, false},
	} {
		must(os.MkdirAll(filepath.Join(test.parent, "v", "data"), 0o700))
		err := dir.RemoveVolume(test.node, test.nodePath)
		left, readErr := os.ReadDir(test.parent)
		must(readErr)
		if (err != nil) != test.fails || (len(left) == 0) != test.removed {
			t.Errorf("%+v: %d entries are left, and the error is %v", test, len(left), err)
		}
	}
}
