//go:build !linux

package cluster

import (
	"net"

	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/platform"
)

// Only Linux has real containers, and so a supervisor.

func (Cluster) startSupervisor(*net.TCPListener) error { return platform.NoContainers() }

func (Cluster) clearAway() error { return nil }

func checkImages(spec.Home) error { return nil }

func tidyImages(spec.Home) error { return nil }
