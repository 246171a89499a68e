package main

import (
	"os"
	"strings"
	"testing"
	"testing/fstest"
)

func TestFindsWhatAnotherPlatformLacks(t *testing.T) {
	dir := t.TempDir()
	files := fstest.MapFS{}
	for name, text := range map[string]string{
		"go.mod":             "module app\ngo 1.26\nrequire lib v0.0.0\nreplace lib => ./lib\n",
		"lib/go.mod":         "module lib\ngo 1.26\n",
		"lib/lib.go":         "package lib\nimport \"syscall\"\nfunc End() error { return syscall.Kill(0, 0) }\n",
		"app.go":             "package app\nimport (\"lib\"; _ \"app/only\")\nfunc Run() error { seam(); return lib.End() }\n",
		"seam_linux.go":      "package app\nfunc seam() {}\n",
		"seam_windows.go":    "package app\nfunc seam() {}\n",
		"lib/c.go":           "package lib\nimport \"C\"\nfunc inC() {}\n",
		"lib/user.go":        "package lib\nfunc use() { inC() }\n",
		"only/only_linux.go": "package only\n",
	} {
		files[name] = &fstest.MapFile{Data: []byte(text)}
	}
	if err := os.CopyFS(dir, files); err != nil {
		t.Fatal(err)
	}
	faults, err := check(dir, []string{"linux/arm64", "darwin/arm64", "windows/amd64"}, []string{"."})
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		platform, fault string
		want            bool
	}{
		{"linux", "seam", false},
		{"linux", "undefined: inC", true},
		{"darwin", "undefined: seam", true},
		{"darwin", "build constraints exclude all Go files", true},
		{"darwin", "syscall.Kill", false},
		{"windows", "undefined: seam", false},
		{"windows", "undefined: syscall.Kill", true},
	} {
		found := false
		for _, fault := range faults {
			found = found || strings.HasPrefix(fault, c.platform) && strings.Contains(fault, c.fault)
		}
		if found != c.want {
			t.Errorf("%q on %s: found is %t, in:\n%s", c.fault, c.platform, found, strings.Join(faults, "\n"))
		}
	}
}
