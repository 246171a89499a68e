package container

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
	"github.com/opencontainers/runc/libcontainer/configs"
	"golang.org/x/sys/unix"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/coracle/coracle/internal/linux/rootless"
)

// inert are the flags of a mount that holds neither programs nor devices.
const inert = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC

// sharedFiles are the files that all of a sandbox's containers mount.
func (r *Runtime) sharedFiles(id string, config *cri.PodSandboxConfig) (shm, hostname, resolvConf string) {
	dir := r.layout.Live(id)
	shm = filepath.Join(dir, "shm")
	if hostIPC(config) { // /dev/shm itself may be the user's machine's
		shm = r.layout.Live("shm")
	}
	return shm, filepath.Join(dir, "hostname"), filepath.Join(dir, "resolv.conf")
}

func (r *Runtime) writeSharedFiles(id string, config *cri.PodSandboxConfig) (err error) {
	shm, hostnameFile, resolvConf := r.sharedFiles(id, config)
	hostname := config.Hostname
	if hostNetwork(config) {
		if hostname, err = os.Hostname(); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(shm, 0o700); err != nil {
		return err
	}
	if hostIPC(config) {
		err = os.Chmod(shm, os.ModeSticky|0o777)
	} else if err = unix.Mount("shm", shm, "tmpfs", inert, "mode=1777,size=64m"); err != nil {
		err = fmt.Errorf("mount the pod's /dev/shm: %w", err)
	}
	return errors.Join(err, writeReadable(hostnameFile, hostname+"\n"), writeReadable(resolvConf, resolverFile(config.DnsConfig)))
}

// writeReadable writes a file that every user can read, whatever our umask is.
func writeReadable(path, text string) error {
	return errors.Join(os.WriteFile(path, []byte(text), 0o644), os.Chmod(path, 0o644))
}

func resolverFile(dns *cri.DNSConfig) string {
	var text strings.Builder
	line := func(keyword string, values ...string) {
		if len(values) > 0 {
			fmt.Fprintln(&text, keyword, strings.Join(values, " "))
		}
	}
	line("search", dns.GetSearches()...)
	for _, server := range dns.GetServers() {
		line("nameserver", server)
	}
	line("options", dns.GetOptions()...)
	return text.String()
}

// mounts lists a container's mounts in order. A volume replaces the standard mount at its path.
func (d *draft) mounts() ([]*configs.Mount, error) {
	var volumes []*configs.Mount
	for _, m := range d.config.Mounts {
		volume, err := volumeMount(m)
		if err != nil {
			return nil, err
		}
		volumes = append(volumes, volume)
	}
	standard, err := d.standardMounts()
	var below, among []*configs.Mount
	for _, m := range standard {
		switch dir := path.Dir(m.Destination); {
		case slices.ContainsFunc(volumes, func(v *configs.Mount) bool { return v.Destination == m.Destination }):
		case dir == "/etc" || dir == "/dev": // these go on top of a volume there
			among = append(among, m)
		default:
			below = append(below, m)
		}
	}
	among = append(among, volumes...)
	slices.SortStableFunc(among, func(a, b *configs.Mount) int {
		return cmp.Compare(strings.Count(a.Destination, "/"), strings.Count(b.Destination, "/"))
	})
	return append(below, among...), err
}

func (d *draft) standardMounts() ([]*configs.Mount, error) {
	sysFlags, etcFlags := inert|unix.MS_RDONLY, 0
	if d.security.GetPrivileged() {
		sysFlags = inert
	}
	if d.security.GetReadonlyRootfs() {
		etcFlags = unix.MS_RDONLY
	}
	const ttyGroup = 5
	terminals := "newinstance,ptmxmode=0666,mode=0620"
	if rootless.Groups.Check(ttyGroup) == nil {
		terminals += fmt.Sprint(",gid=", ttyGroup)
	}
	shm, hostname, resolvConf := d.sharedFiles(d.sandbox.ID, d.sandbox.Own.config())
	mounts := []*configs.Mount{
		{Source: "proc", Device: "proc", Destination: "/proc", Flags: inert},
		{Source: "tmpfs", Device: "tmpfs", Destination: "/dev", Flags: unix.MS_NOSUID | unix.MS_STRICTATIME, Data: "mode=755,size=65536k"},
		{Source: "devpts", Device: "devpts", Destination: "/dev/pts", Flags: unix.MS_NOSUID | unix.MS_NOEXEC, Data: terminals},
		{Source: "mqueue", Device: "mqueue", Destination: "/dev/mqueue", Flags: inert},
		{Source: "sysfs", Device: "sysfs", Destination: "/sys", Flags: sysFlags | rootless.TimeFlags("/sys")},
		bind(shm, "/dev/shm", 0),
		bind(hostname, "/etc/hostname", etcFlags),
		bind(resolvConf, "/etc/resolv.conf", etcFlags),
	}
	writable, err := d.imageVolumes()
	return slices.Concat(mounts, cgroupMounts(d.cgroup, sysFlags, d.security.GetPrivileged()), writable), err
}

// cgroupMounts show a container its own limits. On v1 they are spelled out,
// because libcontainer would read the node's whole mount table to find them.
func cgroupMounts(cgroup string, flags int, privileged bool) []*configs.Mount {
	switch {
	case !hasCgroups():
		return nil
	case cgroupV2() && privileged:
		// It has no cgroup namespace, so a new mount would show the machine's tree and reset that tree's options.
		return []*configs.Mount{bind(cgroupRoot, cgroupRoot, flags)}
	case cgroupV2():
		return []*configs.Mount{{Source: "cgroup", Device: "cgroup", Destination: cgroupRoot, Flags: flags}}
	}
	mounts := []*configs.Mount{{Source: "tmpfs", Device: "tmpfs", Destination: cgroupRoot, Flags: flags, Data: "mode=755"}}
	for _, controller := range []string{"cpu", "cpuacct", "memory", "pids"} {
		dir := path.Join(cgroupRoot, controller)
		mounts = append(mounts, bind(path.Join(dir, cgroup), dir, flags))
	}
	return mounts
}

// imageVolumes keeps the directories that an image declares as volumes writable on a read-only root.
func (d *draft) imageVolumes() (mounts []*configs.Mount, err error) {
	if !d.security.GetReadonlyRootfs() {
		return nil, nil
	}
	for _, volume := range slices.Sorted(maps.Keys(d.image.Config.Volumes)) {
		dir, err := securejoin.SecureJoin(d.layout.Rootfs(d.id), volume)
		if err == nil {
			err = os.MkdirAll(dir, 0o755)
		}
		if err != nil {
			return nil, fmt.Errorf("prepare the image's volume %s: %w", volume, err)
		}
		mounts = append(mounts, bind(dir, volume, 0))
	}
	return mounts, nil
}

func bind(source, destination string, flags int) *configs.Mount {
	return &configs.Mount{Source: source, Device: "bind", Destination: path.Join("/", destination), Flags: unix.MS_BIND | unix.MS_REC | flags}
}

func volumeMount(m *cri.Mount) (*configs.Mount, error) {
	if m.Image != nil {
		return nil, fmt.Errorf("mount %s: the runtime does not support image volumes", m.ContainerPath)
	}
	volume := bind(m.HostPath, m.ContainerPath, 0)
	if m.Readonly {
		volume.Flags |= unix.MS_RDONLY
	}
	if m.RecursiveReadOnly {
		volume.RecAttr = &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}
	}
	volume.PropagationFlags = []int{unix.MS_REC | propagation(m.Propagation)}
	return volume, nil
}

func propagation(mode cri.MountPropagation) int {
	switch mode {
	case cri.MountPropagation_PROPAGATION_BIDIRECTIONAL:
		return unix.MS_SHARED
	case cri.MountPropagation_PROPAGATION_HOST_TO_CONTAINER:
		return unix.MS_SLAVE
	}
	return unix.MS_PRIVATE
}

// allowPropagation makes the node's mounts shared if a volume needs that, and returns
// the propagation of the container's root. Nothing travels on to the user's
// machine, whose mounts the node's are only slaves of.
func allowPropagation(mounts []*cri.Mount) (root int, err error) {
	for _, m := range mounts {
		if flag := propagation(m.Propagation); flag != unix.MS_PRIVATE {
			root = max(root, unix.MS_REC|flag) // MS_SHARED is the greater
		}
	}
	if root != 0 {
		if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SHARED, ""); err != nil {
			return 0, fmt.Errorf("share the node's mounts: %w", err)
		}
	}
	return root, nil
}
