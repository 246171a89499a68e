package volume

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/linux/rootless"
)

// The permissions that fsGroup adds.
const (
	readWrite fs.FileMode = 0o660
	readOnly  fs.FileMode = 0o440
	enterable             = 0o110 | fs.ModeSetgid
)

func fsGroup(pod *v1.Pod) *int64 {
	if pod.Spec.SecurityContext == nil {
		return nil
	}
	return pod.Spec.SecurityContext.FSGroup
}

// giveToGroup applies the pod's fsGroup, if it has one, to everything in a directory.
// Another pod may be changing the same files, so no link is followed out of it.
func giveToGroup(dir string, pod *v1.Pod, access fs.FileMode) error {
	group := fsGroup(pod)
	if group == nil {
		return nil
	}
	if err := rootless.Groups.Check(*group); err != nil {
		return fmt.Errorf("apply fsGroup: %w", err)
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	if ptr.Deref(pod.Spec.SecurityContext.FSGroupChangePolicy, "") == v1.FSGroupChangeOnRootMismatch {
		top, err := root.Stat(".")
		if err == nil && int64(top.Sys().(*syscall.Stat_t).Gid) == *group && top.Mode()&(access|enterable) == access|enterable {
			return nil
		}
	}
	err = fs.WalkDir(root.FS(), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type() != fs.ModeSymlink {
			err = share(root, path, int(*group), access)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("apply fsGroup %d: %w", *group, err)
	}
	return nil
}

func share(root *os.Root, path string, group int, access fs.FileMode) error {
	info, err := root.Lstat(path)
	if err != nil {
		return err
	}
	if info.IsDir() {
		access |= enterable
	}
	return errors.Join(root.Lchown(path, -1, group), root.Chmod(path, info.Mode()|access))
}
