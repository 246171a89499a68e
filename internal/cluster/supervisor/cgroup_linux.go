package supervisor

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/linux/cgroup"
)

// createCgroup records the cluster's cgroup before making it, so that whoever
// comes after a killed supervisor can remove it.
func createCgroup(dir spec.Dir) (cgroup.Group, error) {
	if err := RemoveCgroup(dir); err != nil {
		return nil, err
	}
	base, err := cgroup.Base()
	if err != nil {
		return nil, err
	}
	group := base.Child(dir.CgroupName())
	record, err := json.Marshal(group)
	if err != nil {
		return nil, err
	}
	if err := os.WriteFile(dir.Cgroup(), record, 0o600); err != nil {
		return nil, err
	}
	return group, group.Create()
}

// Cgroup returns the cgroup of a running cluster.
func Cgroup(dir spec.Dir) (cgroup.Group, error) {
	record, err := os.ReadFile(dir.Cgroup())
	if err != nil {
		return nil, err
	}
	var group cgroup.Group
	if json.Unmarshal(record, &group) != nil || !group.Within(dir.CgroupName()) {
		// The record is not synced, because a crash of the machine takes the cgroup too.
		// In a copy of a cluster's directory it names the original's.
		return nil, fmt.Errorf("%s names no cgroup of Coracle's: %w", dir.Cgroup(), fs.ErrNotExist)
	}
	return group, nil
}

// RemoveCgroup removes the cgroup of a cluster that no longer runs.
func RemoveCgroup(dir spec.Dir) error {
	group, err := Cgroup(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if err := group.Remove(); err != nil {
		return err
	}
	return os.Remove(dir.Cgroup())
}
