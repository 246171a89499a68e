//go:build !cgo

package container

import device "github.com/opencontainers/cgroups/devices/config"

// usualDevices cannot ask runc's specconv, which does not compile without cgo. Such a build starts no container.
func usualDevices() []*device.Device { return nil }
