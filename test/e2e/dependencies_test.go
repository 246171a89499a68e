package e2e

import (
	"debug/buildinfo"
	"flag"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/coracle/coracle/test/rig"
)

var updateDependencies = flag.Bool("update-dependencies", false, "rewrite docs/dependencies.txt")

// A new module in the program shows up in a diff, and so gets reviewed.
func TestTheDependencyListIsCurrent(t *testing.T) {
	t.Parallel()
	const path = "../../docs/dependencies.txt"
	info, err := buildinfo.ReadFile(rig.Program(t))
	if err != nil {
		t.Fatal(err)
	}
	var linked strings.Builder
	for _, module := range info.Deps {
		linked.WriteString(module.Path + "\n")
	}
	if *updateDependencies {
		if err := os.WriteFile(path, []byte(linked.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	listed, err := os.ReadFile(path)
	if diff := cmp.Diff(string(listed), linked.String()); err != nil || diff != "" {
		t.Errorf("%v\n%s\nIf that is meant, run: go test ./test/e2e -run DependencyList -update-dependencies", err, diff)
	}
}
