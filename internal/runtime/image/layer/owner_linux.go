package layer

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// ownerAttribute remembers the owner that a file could not be given. Overlayfs
// without root hides names with this prefix from containers, and no image can set one.
const ownerAttribute = "user.overlay.coracle.owner"

// setOwner leaves the file ours if there is no such id here, or no right to give it away.
func setOwner(file string, uid, gid int) error {
	err := unix.Lchown(file, uid, gid)
	if !isAny(err, unix.EPERM, unix.EINVAL) {
		return err
	}
	// A link takes no attribute, and its owner matters to nobody.
	_ = unix.Lsetxattr(file, ownerAttribute, fmt.Appendf(nil, "%d:%d", uid, gid), 0)
	return nil
}

// owedOwner is the owner that setOwner remembered for a file.
func owedOwner(file string) (uid, gid int, owed bool) {
	_, err := fmt.Sscanf(string(attribute(file, ownerAttribute)), "%d:%d", &uid, &gid)
	return uid, gid, err == nil
}

func attribute(file, name string) []byte {
	value := make([]byte, 64)
	size, err := unix.Lgetxattr(file, name, value)
	if err != nil {
		return nil
	}
	return value[:size]
}

// RestoreOwners gives the files under root the owners that there were no ids for when they were unpacked.
func RestoreOwners(root string) error {
	return filepath.WalkDir(root, func(file string, _ fs.DirEntry, err error) error {
		if err == nil {
			err = restoreOwner(file)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
}

func restoreOwner(file string) error {
	uid, gid, owed := owedOwner(file)
	if !owed {
		return nil
	}
	// A change of owner clears setuid bits and capabilities.
	const capabilities = "security.capability"
	var before unix.Stat_t
	held, err := attribute(file, capabilities), unix.Lstat(file, &before)
	if err == nil {
		err = unix.Lchown(file, uid, gid)
	}
	if errors.Is(err, unix.EINVAL) { // there is still no such id
		return nil
	}
	if err == nil && held != nil {
		err = unix.Lsetxattr(file, capabilities, held, 0)
	}
	if err == nil {
		err = errors.Join(unix.Chmod(file, before.Mode&0o7777), unix.Lremovexattr(file, ownerAttribute))
	}
	if err != nil {
		return &fs.PathError{Op: "restore the owner of", Path: file, Err: err}
	}
	return nil
}
