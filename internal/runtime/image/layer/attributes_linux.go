package layer

import (
	"archive/tar"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/coracle/coracle/internal/linux/rootless"
)

// setAttributes gives a file its owner, mode, extended attributes and time,
// in that order because a change of owner clears setuid bits and capabilities.
func setAttributes(file string, header *tar.Header) error {
	if err := setOwner(file, header.Uid, header.Gid); err != nil {
		return fmt.Errorf("set its owner: %w", err)
	}
	if header.Typeflag != tar.TypeSymlink {
		if err := unix.Chmod(file, uint32(header.Mode&0o7777)); err != nil {
			return fmt.Errorf("set its mode: %w", err)
		}
	}
	for key, value := range header.PAXRecords {
		name, isAttribute := strings.CutPrefix(key, "SCHILY.xattr.")
		if !isAttribute || !belongsToImage(name) {
			continue
		}
		if err := unix.Lsetxattr(file, name, []byte(value), 0); err != nil && !isAny(err, unix.EPERM, unix.EACCES, unix.ENOTSUP) {
			return fmt.Errorf("set its attribute %s: %w", name, err)
		}
	}
	modified := unix.NsecToTimespec(header.ModTime.UnixNano())
	if err := unix.UtimesNanoAt(unix.AT_FDCWD, file, []unix.Timespec{modified, modified}, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return fmt.Errorf("set its time: %w", err)
	}
	return nil
}

// belongsToImage leaves out the attributes that would steer overlayfs or the machine's security policy.
func belongsToImage(attribute string) bool {
	return !strings.HasPrefix(attribute, "trusted.") && !strings.HasPrefix(attribute, "user.overlay.") && attribute != "security.selinux"
}

func isAny(err error, targets ...error) bool {
	for _, target := range targets {
		if errors.Is(err, target) {
			return true
		}
	}
	return false
}

// Remove deletes a tree of layers, even if some directories' modes forbid it.
func Remove(root string) error {
	if err := os.RemoveAll(root); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	// What this cannot open belongs to a subordinate id.
	_ = filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		return os.Chmod(name, 0o700)
	})
	return rootless.RemoveAll(root)
}
