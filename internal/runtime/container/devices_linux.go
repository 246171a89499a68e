//go:build cgo

package container

import (
	device "github.com/opencontainers/cgroups/devices/config"
	"github.com/opencontainers/runc/libcontainer/specconv"
)

// usualDevices are those that runc gives every container.
func usualDevices() []*device.Device { return specconv.AllowedDevices }
