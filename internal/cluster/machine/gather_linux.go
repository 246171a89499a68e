package machine

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/opencontainers/cgroups"
	"golang.org/x/sys/unix"

	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/linux/cgroup"
	"github.com/coracle/coracle/internal/linux/rootless"
	"github.com/coracle/coracle/internal/platform"
)

// Gather looks at the machine, and tries what a node does in namespaces that it throws away.
func Gather(ctx context.Context, home spec.Home) Facts {
	if err := platform.NoContainers(); err != nil {
		return Facts{PlatformProblem: err.Error()}
	}
	f := glance(home)
	f.tryIDs()
	f.Used = f.chooseIDs(anyCluster(home, isRunning))
	if f.NamespaceProblem == "" && len(f.MissingCapabilities) == 0 {
		f.probe(ctx)
	}
	// Closing an inotify descriptor waits for the kernel, which is why a glance leaves this out.
	if watcher, err := unix.InotifyInit1(unix.IN_CLOEXEC); err != nil {
		f.InotifyProblem = err.Error()
	} else {
		_ = unix.Close(watcher)
	}
	return f
}

// glance gathers the facts that cost next to nothing.
func glance(home spec.Home) Facts {
	f := Facts{
		Distributions: distributions(), User: rootless.UserName(), Sysctls: map[string]int64{},
		Granted: rootless.Granted(), FreeIDs: rootless.FreeRange(), Home: lookAtHome(home),
		Cgroup: Cgroup{V2: cgroups.IsCgroup2UnifiedMode(), Systemd: cgroups.PathExists("/run/systemd/system"), Manager: cgroup.HasManager()},
	}
	f.Program, _ = os.Executable() // only a remedy names it
	var system unix.Utsname
	if unix.Uname(&system) == nil {
		f.Kernel = unix.ByteSliceToString(system.Release[:])
	}
	for _, name := range []string{maxUserNamespaces, debianSwitch, appArmorSwitch, inotifyInstances, maxKeys} {
		text, _ := os.ReadFile("/proc/sys/" + strings.ReplaceAll(name, ".", "/")) // each kernel has only some
		if value, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil {
			f.Sysctls[name] = value
		}
	}
	var files unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &files) == nil {
		f.OpenFiles = files.Max
	}
	_, uidErr := exec.LookPath("newuidmap")
	_, gidErr := exec.LookPath("newgidmap")
	f.MappersInstalled = uidErr == nil && gidErr == nil
	if f.Granted.Root() {
		f.MissingCapabilities = missingCapabilities()
	}
	return f
}

// tryIDs tells a problem with subordinate ids from one with any user namespace.
func (f *Facts) tryIDs() {
	if f.Granted.Root() {
		return
	}
	err := rootless.Try(f.usable())
	if errors.Is(err, rootless.ErrMapping) {
		f.MappingProblem = err.Error()
		err = rootless.Try(f.usable())
	}
	f.NamespaceProblem = problem(err)
}

func problem(err error) string {
	if err == nil {
		return ""
	}
	return strings.ReplaceAll(err.Error(), "\n", "; ")
}

func distributions() (names []string) {
	text, _ := os.ReadFile("/etc/os-release") // without it, remedies name no package manager
	for line := range strings.Lines(string(text)) {
		if key, value, _ := strings.Cut(line, "="); key == "ID" || key == "ID_LIKE" {
			names = append(names, strings.Fields(strings.Trim(value, "\"'\n"))...)
		}
	}
	return names
}

func missingCapabilities() (missing []string) {
	var held [2]unix.CapUserData
	_ = unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &held[0]) // it cannot fail for the caller's own
	for _, need := range []struct {
		name string
		bit  uint
	}{{"CAP_SYS_ADMIN", unix.CAP_SYS_ADMIN}, {"CAP_NET_ADMIN", unix.CAP_NET_ADMIN}, {"CAP_SYS_CHROOT", unix.CAP_SYS_CHROOT}, {"CAP_MKNOD", unix.CAP_MKNOD}} {
		if held[0].Effective&(1<<need.bit) == 0 {
			missing = append(missing, need.name)
		}
	}
	return missing
}

// nearest is the home if it exists, and otherwise the directory that it would be made in.
func nearest(dir string) string {
	for {
		if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) || dir == filepath.Dir(dir) {
			return dir
		}
		dir = filepath.Dir(dir)
	}
}

func lookAtHome(home spec.Home) Home {
	h, dir := Home{Path: string(home)}, nearest(string(home))
	var disk unix.Statfs_t
	err := unix.Access(dir+"/", unix.W_OK|unix.X_OK)
	if err == nil {
		err = unix.Statfs(dir, &disk)
	}
	if err == nil {
		h.Owner, err = readOwner(home)
	}
	h.Problem, h.FreeBytes, h.NoExec = problem(err), disk.Bavail*uint64(disk.Bsize), disk.Flags&unix.ST_NOEXEC != 0
	if disk.Blocks == 0 { // a file system that tells no size
		h.FreeBytes = littleRoom
	}
	h.FileSystem = fileSystemName(uint32(disk.Type))
	return h
}

func fileSystemName(magic uint32) string {
	const zfs = 0x2fc12fc1
	name, known := map[uint32]string{
		unix.EXT4_SUPER_MAGIC: "ext4", unix.XFS_SUPER_MAGIC: "xfs", unix.BTRFS_SUPER_MAGIC: "btrfs", unix.F2FS_SUPER_MAGIC: "f2fs", zfs: "zfs",
		unix.TMPFS_MAGIC: "tmpfs", unix.RAMFS_MAGIC: "ramfs", unix.OVERLAYFS_SUPER_MAGIC: "overlayfs", unix.NFS_SUPER_MAGIC: "NFS",
		unix.FUSE_SUPER_MAGIC: "FUSE", unix.ECRYPTFS_SUPER_MAGIC: "eCryptfs", unix.V9FS_MAGIC: "9p", unix.MSDOS_SUPER_MAGIC: "FAT",
	}[magic]
	if !known {
		return fmt.Sprintf("a file system of type %#x", magic)
	}
	return name
}
