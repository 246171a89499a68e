//go:build !linux

package machine

import (
	"context"

	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/platform"
)

// Gather has only the platform to tell.
func Gather(_ context.Context, _ spec.Home) Facts {
	return Facts{PlatformProblem: platform.NoContainers().Error()}
}
