//go:build !linux

package part

import (
	"context"

	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/platform"
)

// Run is the whole life of a cluster's process. Only Linux has more than one kind.
func Run(ctx context.Context, name string, dir spec.Dir, _ string) error {
	if name != spec.Standalone {
		return platform.NoContainers()
	}
	return Standalone(ctx, dir)
}
