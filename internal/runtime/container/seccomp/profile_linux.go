// Package seccomp compiles seccomp profiles, in the JSON form that container
// runtimes share, to the kernel's filters. It stands in for libseccomp, which
// a plain `go build` cannot count on and which takes 50 ms over each container.
package seccomp

import (
	"errors"

	profiles "github.com/moby/profiles/seccomp"
	"github.com/opencontainers/runtime-spec/specs-go"
)

// Default compiles Docker's default profile, which allows more calls to a container with more capabilities.
func Default(capabilities []string) ([]byte, error) {
	profile, err := profiles.GetDefaultProfile(holding(capabilities))
	if err != nil {
		return nil, err
	}
	return encode(profile)
}

// Compile returns a profile's filter as an array of the kernel's struct sock_filter.
func Compile(text []byte, capabilities []string) ([]byte, error) {
	profile, err := profiles.LoadProfile(string(text), holding(capabilities))
	if err != nil {
		return nil, err
	}
	if profile == nil {
		return nil, errors.New("it has no defaultAction")
	}
	return encode(profile)
}

func holding(capabilities []string) *specs.Spec {
	return &specs.Spec{Process: &specs.Process{Capabilities: &specs.LinuxCapabilities{Bounding: capabilities}}}
}
