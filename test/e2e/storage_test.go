package e2e

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/coracle/coracle/internal/testenv"
	"github.com/coracle/coracle/test/rig"
)

const keeperOfData = `
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: %[1]s}
spec:
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec:
      securityContext: {runAsUser: 1000}
      containers: [{name: c, image: %[2]q, volumeMounts: [{name: data, mountPath: /data}]}]
  volumeClaimTemplates:
  - metadata: {name: data}
    spec: {storageClassName: %[1]s, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
`

func TestVolumesKeepTheirDataUntilTheirClaimsGo(t *testing.T) {
	t.Parallel()
	rig.Need(t, rig.OtherUsers)
	c := rig.Start(t)
	ns := c.Namespace(t)
	first, second := c.Node("worker"), c.Node("worker2")
	classes := []string{"standard", "shared"}
	ns.Kubectl("cordon", second)
	for _, class := range classes {
		ns.Apply(keeperOfData, class, rig.Toolbox)
		ns.AwaitReady("app="+class, 1)
		ns.Kubectl("exec", class+"-0", "--", "toolbox", "write", "/data/note", "kept on", class)
	}
	wantData := func(class string) {
		t.Helper()
		ns.AwaitOutput("^kept on "+class+"$", "exec", class+"-0", "--", "toolbox", "cat", "/data/note")
	}

	ns.Kubectl("uncordon", second)
	ns.Kubectl("drain", first)
	ns.AwaitOutput("Running .* "+second+" ", "get", "pod", "shared-0", "-o", "wide")
	wantData("shared")
	ns.AwaitOutput(`1 node\(s\) didn't match PersistentVolume's node affinity`, "describe", "pod", "standard-0")
	ns.Kubectl("uncordon", first)
	wantData("standard")

	c.Run(t, "coracle", "down")
	c.Up(t)
	for _, class := range classes {
		wantData(class)
	}

	directories := func() []string {
		// The patterns are valid.
		local, _ := filepath.Glob(filepath.Join(c.Dir().Node(first).Root(), "var/local-path-provisioner/*"))
		shared, _ := filepath.Glob(filepath.Join(c.Dir().SharedVolumes(), "*"))
		return append(local, shared...)
	}
	if found := directories(); len(found) != 2 {
		t.Fatalf("the volumes' directories are %q", found)
	}
	ns.Kubectl("delete", "statefulsets,persistentvolumeclaims", "--all")
	testenv.Eventually(t, "the directories are removed", func() error {
		if found := directories(); len(found) > 0 {
			return fmt.Errorf("there are %q", found)
		}
		return nil
	})
	ns.AwaitOutput("^$", "get", "persistentvolumes", "-o", "name")
}
