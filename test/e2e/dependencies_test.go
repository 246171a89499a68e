package e2e

import (
	"flag"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var updateDependencies = flag.Bool("update-dependencies", false, "rewrite docs/dependencies.txt")

// A new module in the program shows up in a diff, and so gets reviewed.
func TestTheDependencyListIsCurrent(t *testing.T) {
	t.Parallel()
	const path = "../../docs/dependencies.txt"
	// Build tags only leave modules out, so the list is that of a build with none.
	list := exec.Command("go", "list", "-tags=", "-deps", "-f", "{{with .Module}}{{if not .Main}}{{.Path}}{{end}}{{end}}", "../../cmd/coracle")
	list.Env, list.Stderr = append(os.Environ(), "GOOS=linux", "GOARCH=amd64", "CGO_ENABLED=1"), os.Stderr
	modules, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	linked := strings.Join(slices.Compact(slices.Sorted(strings.FieldsSeq(string(modules)))), "\n") + "\n"
	if *updateDependencies {
		if err := os.WriteFile(path, []byte(linked), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	listed, err := os.ReadFile(path)
	if diff := cmp.Diff(string(listed), linked); err != nil || diff != "" {
		t.Errorf("%v\n%s\nIf that is meant, run: go test ./test/e2e -run DependencyList -update-dependencies", err, diff)
	}
}
