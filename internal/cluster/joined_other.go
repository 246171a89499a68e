//go:build !linux

package cluster

import (
	"context"

	"github.com/coracle/coracle/internal/platform"
)

// Join needs Linux.
func (m Machine) Join(context.Context, JoinOptions) error { return platform.NoContainers() }

// Leave needs Linux.
func (m Machine) Leave(context.Context) error { return platform.NoContainers() }
