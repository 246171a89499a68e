// Package hostdev lists the machine's devices.
package hostdev

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/moby/sys/devices"
	device "github.com/opencontainers/cgroups/devices/config"
)

// List leaves out the directories of /dev that are closed to the caller, as some are without root.
func List() ([]*device.Device, error) { return list("/dev") }

func list(dir string) ([]*device.Device, error) {
	found, err := devices.GetDevices(dir)
	if !errors.Is(err, fs.ErrPermission) {
		return found, err
	}
	entries, _ := os.ReadDir(dir) // this may be the closed one
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		// A container has its own of these.
		if slices.Contains([]string{"pts", "shm", "mqueue", "console"}, entry.Name()) {
			continue
		}
		if entry.IsDir() {
			below, err := list(path)
			if err != nil {
				return nil, err
			}
			found = append(found, below...)
		} else if d, err := devices.DeviceFromPath(path, "rwm"); err == nil && d.Type != device.FifoDevice {
			found = append(found, d)
		}
	}
	return found, nil
}
