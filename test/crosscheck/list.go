package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
)

// listed is a package as `go list` describes it.
type listed struct {
	ImportPath, Dir            string
	Standard                   bool
	GoFiles, CgoFiles, Imports []string
	ImportMap                  map[string]string
	Module                     struct{ Main bool }
	Error                      *struct{ Err string }
}

// list returns the packages that a build needs, each after those that it imports.
func list(dir, platform, cgo string, patterns []string) (packages []listed, err error) {
	system, arch, ok := strings.Cut(platform, "/")
	if !ok {
		return nil, fmt.Errorf("a platform is OS/ARCH, not %q", platform)
	}
	cmd := exec.Command("go", append([]string{"list", "-e", "-deps", "-json=ImportPath,Dir,Standard,GoFiles,CgoFiles,Imports,ImportMap,Module,Error"}, patterns...)...)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), "GOOS="+system, "GOARCH="+arch, "CGO_ENABLED="+cgo), os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("list the packages for %s: %w", platform, err)
	}
	for decoder := json.NewDecoder(bytes.NewReader(out)); decoder.More(); {
		var p listed
		if err := decoder.Decode(&p); err != nil {
			return nil, fmt.Errorf("read the packages for %s: %w", platform, err)
		}
		packages = append(packages, p)
	}
	return packages, nil
}
