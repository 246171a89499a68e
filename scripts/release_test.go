// Package scripts tests what of the scripts needs no real build. check-install does the rest.
package scripts

import (
	"archive/zip"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/coracle/coracle/internal/testenv"
)

// release runs the script with a go whose builds only write down how they were asked for.
func release(t *testing.T, targets ...string) (dir, output string, err error) {
	bin, dir := t.TempDir(), filepath.Join(t.TempDir(), "my dist")
	stub := `#!/bin/bash
[[ $1 == build ]] || exec "$REAL_GO" "$@"
echo "$GOOS/$GOARCH cgo=$CGO_ENABLED $*" >"${@: -2:1}"`
	if err := os.WriteFile(filepath.Join(bin, "go"), []byte(stub), 0o755); err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command("bash", append([]string{"release", "-o", dir}, targets...)...)
	cmd.Env = append(os.Environ(), "REAL_GO="+testenv.NeedProgram(t, "go"), "PATH="+bin+":"+os.Getenv("PATH"), "CC_amd64=true", "CC_arm64=no-such-compiler")
	out, err := cmd.CombinedOutput()
	return dir, string(out), err
}

func TestReleasePacksWhatItCanAndSaysWhatItCannot(t *testing.T) {
	dir, out, err := release(t)
	if err != nil || !strings.Contains(out, "linux/arm64 is left out: it needs the C compiler no-such-compiler") {
		t.Fatalf("%v\n%s", err, out)
	}
	verify := exec.Command("sha256sum", "--check", "SHA256SUMS")
	verify.Dir = dir
	if out, err := verify.CombinedOutput(); err != nil || strings.Count(string(out), ": OK") != 4 {
		t.Errorf("want four archives that match their sums: %v\n%s", err, out)
	}
	zips, _ := filepath.Glob(filepath.Join(dir, "coracle-v*-windows-amd64.zip"))
	archive, err := zip.OpenReader(strings.Join(zips, ""))
	if err != nil {
		t.Fatal(err)
	}
	defer archive.Close()
	for name, want := range map[string]string{
		"coracle.exe": "windows/amd64 cgo=0", "LICENSE": "Apache", "docs/install.md": "Windows", "THIRD-PARTY-LICENSES": "==== k8s.io/client-go: LICENSE",
	} {
		text, err := fs.ReadFile(archive, strings.TrimSuffix(filepath.Base(zips[0]), ".zip")+"/"+name)
		if err != nil || !strings.Contains(string(text), want) {
			t.Errorf("%s lacks %q: %v", name, want, err)
		}
	}
}

func TestReleaseRefusesATargetBeforeBuildingAny(t *testing.T) {
	for target, want := range map[string]string{"plan9/386": "no target 'plan9/386'", "linux/arm64": "needs the C compiler no-such-compiler"} {
		if _, out, err := release(t, "windows/amd64", target); err == nil || !strings.Contains(out, want) || strings.Contains(out, "Building") {
			t.Errorf("%s: %v\n%s", target, err, out)
		}
	}
}
