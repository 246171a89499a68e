package version

import (
	"cmp"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/coracle/coracle/internal/platform"
)

// scripts/release sets these with the linker's -X.
var release, releaseCommit string

// Build says how the program was made.
type Build struct {
	// Version is a tag, a pseudo-version, or (devel) for a build without version control.
	Version string `json:"version"`
	// Commit is empty if Go did not record it, as for `go install` of a tag.
	Commit     string `json:"commit,omitempty"`
	Kubernetes string `json:"kubernetes"`
	Go         string `json:"go"`
	Platform   string `json:"platform"`
	Cgo        bool   `json:"cgo"`
}

// Current describes this program.
func Current() Build {
	info, _ := debug.ReadBuildInfo() // nil outside module mode
	version, commit := recorded(cmp.Or(info, &debug.BuildInfo{}))
	return Build{
		Version: cmp.Or(release, version), Commit: cmp.Or(releaseCommit, commit),
		Kubernetes: Kubernetes, Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH, Cgo: platform.Cgo,
	}
}

// recorded is what Go noted of a checkout, or of the module that it downloaded.
func recorded(info *debug.BuildInfo) (version, commit string) {
	version = cmp.Or(info.Main.Version, "(devel)")
	for _, setting := range info.Settings {
		if setting.Key == "vcs.revision" {
			return version, setting.Value
		}
	}
	// A pseudo-version ends with twelve digits of its commit.
	if parts := strings.Split(version, "-"); len(parts) >= 3 {
		if last := parts[len(parts)-1]; len(last) == 12 && strings.Trim(last, "0123456789abcdef") == "" {
			commit = last
		}
	}
	return version, commit
}
