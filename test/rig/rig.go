// Package rig runs the real program, with real containers, for the end-to-end
// tests and the benchmarks.
//
// It builds the program once, unless CORACLE_PROGRAM names one, and likewise
// test/toolbox and CORACLE_TOOLBOX. Every cluster
// has the image Toolbox, and lives in a temporary home.
package rig

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/coracle/coracle/internal/imagebuild"
	"github.com/coracle/coracle/internal/linux/rootless"
)

// Toolbox is an image whose entry point is test/toolbox, at /bin/toolbox. With no arguments it sleeps.
const Toolbox = "toolbox:1"

// scratch holds the program, the home and the kubeconfigs. Main owns it.
var scratch string

// Main is the body of a package's TestMain.
func Main(m *testing.M) int {
	// These tests mostly wait, so more of them can run at once than there are cores.
	err := flag.Set("test.parallel", "6")
	if err == nil {
		scratch, err = os.MkdirTemp("", "coracle-test-")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	code := m.Run()
	if err := errors.Join(deleteAll(), rootless.RemoveAll(scratch)); err != nil {
		fmt.Fprintln(os.Stderr, "clean up:", err)
		return 1
	}
	return code
}

func deleteAll() error {
	entries, _ := os.ReadDir(filepath.Join(Home(), "clusters")) // there may have been none
	var errs []error
	for _, entry := range entries {
		program, _ := buildProgram()
		_, err := output((&Cluster{Name: entry.Name(), Program: program}).Command("coracle", "delete"))
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// Home is the CORACLE_HOME of every cluster.
func Home() string { return filepath.Join(scratch, "home") }

// Program returns the path of the built program.
func Program(t testing.TB) string {
	t.Helper()
	return must(t, buildProgram)
}

// ToolboxProgram returns the path of the built test/toolbox.
func ToolboxProgram(t testing.TB) string {
	t.Helper()
	return must(t, compileToolbox)
}

// ToolboxArchive returns the path of Toolbox, as `docker save` would write it.
func ToolboxArchive(t testing.TB) string {
	t.Helper()
	return must(t, buildToolbox)
}

func must[T any](t testing.TB, get func() (T, error)) T {
	t.Helper()
	value, err := get()
	if err != nil {
		t.Fatal(err)
	}
	return value
}

var buildProgram = sync.OnceValues(func() (string, error) {
	if program := os.Getenv("CORACLE_PROGRAM"); program != "" {
		return filepath.Abs(program)
	}
	return build("cmd/coracle")
})

var compileToolbox = sync.OnceValues(func() (string, error) {
	if program := os.Getenv("CORACLE_TOOLBOX"); program != "" {
		return filepath.Abs(program)
	}
	return build("test/toolbox", "CGO_ENABLED=0")
})

var buildToolbox = sync.OnceValues(func() (string, error) {
	program, err := compileToolbox()
	if err != nil {
		return "", err
	}
	archive, err := os.Create(filepath.Join(scratch, "toolbox.tar"))
	if err != nil {
		return "", err
	}
	return archive.Name(), errors.Join(imagebuild.Image{
		Tags:     []string{Toolbox, "toolbox:2"},
		Programs: map[string]string{"/bin/toolbox": program},
		Dirs:     []string{"/tmp"},
		Texts: map[string]string{
			"/etc/passwd": "root:x:0:0::/root:/bin/toolbox\napp:x:1000:1000::/tmp:/bin/toolbox\n",
			"/etc/group":  "root:x:0:\napp:x:1000:\n",
		},
		Config: v1.Config{Entrypoint: []string{"toolbox"}, Cmd: []string{"sleep"}, Env: []string{"PATH=/bin"}},
	}.Write(archive), archive.Close())
})

var loadToolbox = sync.OnceValues(func() (string, error) {
	archive, err := buildToolbox()
	if err != nil {
		return "", err
	}
	program, _ := buildProgram()
	return output((&Cluster{Name: "none", Program: program}).Command("coracle", "image", "load", archive))
})

// build takes the path of a package in the module. Tests run two levels below its root.
func build(pkg string, env ...string) (string, error) {
	const root = "../.."
	// go test reuses a result until a file that the test looked at changes.
	for _, dir := range []string{"internal", pkg} {
		err := filepath.Walk(filepath.Join(root, dir), func(_ string, _ fs.FileInfo, err error) error { return err })
		if err != nil {
			return "", err
		}
	}
	program := filepath.Join(scratch, filepath.Base(pkg))
	cmd := exec.Command("go", "build", "-o", program, "./"+pkg)
	cmd.Dir, cmd.Env = root, append(os.Environ(), env...)
	_, err := output(cmd)
	return program, err
}

// output returns what a command printed on standard output. Its error holds all that it printed.
func output(cmd *exec.Cmd) (string, error) {
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s%s", strings.Join(cmd.Args, " "), err, stdout, &stderr)
	}
	return strings.TrimSpace(string(stdout)), err
}

// needMachine skips a test that cannot have real containers.
func needMachine(t testing.TB) {
	t.Helper()
	Program(t)
	Need(t)
	must(t, loadToolbox)
}
