package container

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/sys/capability"
	device "github.com/opencontainers/cgroups/devices/config"
	"github.com/opencontainers/runc/libcontainer/configs"
	"golang.org/x/sys/unix"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/coracle/coracle/internal/linux/hostdev"
	"github.com/coracle/coracle/internal/linux/rootless"
	"github.com/coracle/coracle/internal/runtime/container/seccomp"
	"github.com/coracle/coracle/internal/textfile"
)

// defaultCapabilities are containerd's and Docker's.
const defaultCapabilities = "CHOWN DAC_OVERRIDE FOWNER FSETID KILL SETGID SETUID SETPCAP " +
	"NET_BIND_SERVICE NET_RAW SYS_CHROOT MKNOD AUDIT_WRITE SETFCAP"

func holds(c capability.Cap) bool {
	held, err := unix.PrctlRetInt(unix.PR_CAPBSET_READ, uintptr(c), 0, 0, 0)
	return err == nil && held == 1
}

// capabilitiesOf leaves out those that the node itself lacks.
func capabilitiesOf(security *cri.LinuxContainerSecurityContext) (*configs.Capabilities, error) {
	add, addErr := capabilityNames(security.GetCapabilities().GetAddCapabilities())
	drop, dropErr := capabilityNames(security.GetCapabilities().GetDropCapabilities())
	defaults := strings.Fields(defaultCapabilities)
	var granted []string
	for _, c := range capability.ListKnown() {
		name := strings.ToUpper(c.String())
		wanted := (slices.Contains(defaults, name) || add["ALL"]) && !drop["ALL"] || add[name]
		if (wanted && !drop[name] || security.GetPrivileged()) && holds(c) {
			granted = append(granted, "CAP_"+name)
		}
	}
	return &configs.Capabilities{Bounding: granted, Effective: granted, Permitted: granted}, errors.Join(addErr, dropErr)
}

func capabilityNames(given []string) (map[string]bool, error) {
	names := map[string]bool{}
	for _, as := range given {
		name := strings.TrimPrefix(strings.ToUpper(as), "CAP_")
		known := func(c capability.Cap) bool { return strings.EqualFold(c.String(), name) }
		if name != "ALL" && !slices.ContainsFunc(capability.ListKnown(), known) {
			return nil, fmt.Errorf("unknown capability %q", as)
		}
		names[name] = true
	}
	return names, nil
}

// lowestOOMScore is as low as we can set a container's oom_score_adj.
func lowestOOMScore() int {
	if holds(capability.CAP_SYS_RESOURCE) && !rootless.Inside() {
		return -1000
	}
	text, _ := os.ReadFile("/proc/self/oom_score_adj")
	own, _ := strconv.Atoi(strings.TrimSpace(string(text))) // it is 0 unless someone changed it
	return own
}

// openFilesLimit lifts the soft limit of the user's shell, often 1024, which databases refuse to run with.
func openFilesLimit() ([]configs.Rlimit, error) {
	var own unix.Rlimit
	err := unix.Getrlimit(unix.RLIMIT_NOFILE, &own)
	most := min(own.Max, 1<<20)
	return []configs.Rlimit{{Type: unix.RLIMIT_NOFILE, Soft: most, Hard: most}}, err
}

// devicesOf returns the device files that a container has, and the rules on what it may open.
func devicesOf(privileged bool) (files []*device.Device, rules []*device.Rule, err error) {
	all := &device.Rule{Type: device.WildcardDevice, Major: device.Wildcard, Minor: device.Wildcard, Permissions: "rwm", Allow: privileged}
	rules = []*device.Rule{all}
	if privileged {
		files, err = hostdev.List()
		return slices.DeleteFunc(files, func(d *device.Device) bool { return d.Path == "/dev/ptmx" }), rules, err
	}
	for _, d := range usualDevices() {
		rules = append(rules, &d.Rule)
		if d.Path != "" {
			files = append(files, d)
		}
	}
	return files, rules, nil
}

// writeFilter compiles the container's seccomp profile, and returns the filter's path if it has one.
func (d *draft) writeFilter(capabilities *configs.Capabilities) (path string, err error) {
	var filter []byte
	switch profile := d.security.GetSeccomp(); {
	case profile == nil || profile.ProfileType == cri.SecurityProfile_Unconfined || d.security.Privileged:
		return "", nil
	case profile.ProfileType == cri.SecurityProfile_RuntimeDefault:
		filter, err = seccomp.Default(capabilities.Bounding)
	default:
		filter, err = localFilter(profile.LocalhostRef, capabilities.Bounding)
	}
	if err != nil {
		return "", err
	}
	return d.layout.Filter(d.id), os.WriteFile(d.layout.Filter(d.id), filter, 0o600)
}

func localFilter(path string, capabilities []string) ([]byte, error) {
	// Pods can write in the node's tree, and opening a pipe would never end.
	info, err := os.Stat(path)
	if err == nil && !info.Mode().IsRegular() {
		err = fs.ErrInvalid
	}
	var data []byte
	if err == nil {
		data, err = textfile.Read(path)
	}
	if err == nil {
		data, err = seccomp.Compile(data, capabilities)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot load seccomp profile %q: %w", path, err)
	}
	return data, nil
}
