package cgroup

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/cgroups"
	"golang.org/x/sys/unix"

	"github.com/coracle/coracle/internal/linux/rootless"
)

// Base returns the group that a cluster's is made in. It is empty if the caller,
// who is then not the machine's root, may make none.
//
// On v1 it is the caller's own. On v2 a cgroup that holds processes cannot hand out
// controllers, so it is the scope of EnterScope, or else the root, or else one that was delegated.
func Base() (Group, error) {
	switch {
	case cgroups.IsCgroup2UnifiedMode():
		return unifiedBase()
	case rootless.Inside(): // delegating v1 is not safe, so no system does
		return Group{}, nil
	}
	base := Group{}
	// Each further hierarchy would slow every container's start.
	for _, controller := range []string{"cpu", "cpuacct", "memory", "pids", "devices", "freezer"} {
		dir, err := ownDir(controller)
		if err != nil {
			return nil, fmt.Errorf("find the %s cgroup controller: %w; mount it under %s, or boot with cgroup v2", controller, err, mountPoint)
		}
		base[controller] = dir
	}
	return base, nil
}

func unifiedBase() (Group, error) {
	own, err := ownUnified()
	if err != nil {
		return nil, err
	}
	if !rootless.Inside() && filepath.Base(own) != ownLeaf {
		return Group{unified: mountPoint}, nil
	}
	for dir := filepath.Dir(own); strings.HasPrefix(dir, mountPoint); dir = filepath.Dir(dir) {
		procs := filepath.Join(dir, "cgroup.procs")
		if members, err := os.ReadFile(procs); err == nil && len(members) == 0 && writable(dir) && writable(procs) {
			return Group{unified: dir}, nil
		}
	}
	return Group{}, nil
}

func writable(path string) bool { return unix.Access(path, unix.W_OK) == nil }

func ownUnified() (string, error) {
	own, err := cgroups.ParseCgroupFile("/proc/self/cgroup")
	return filepath.Join(mountPoint, own[unified]), err
}

func ownDir(controller string) (string, error) {
	own, err := cgroups.GetOwnCgroup(controller)
	if err != nil {
		return "", err
	}
	mount, root, err := cgroups.FindCgroupMountpointAndRoot("", controller)
	if err != nil {
		return "", err
	}
	below, err := filepath.Rel(root, own)
	return filepath.Join(mount, below), err
}

// Root is the top of the tree that a node sees. It is empty if the node may make no cgroup.
func Root() Group {
	memory := filepath.Join(mountPoint, Memory)
	switch v2 := cgroups.IsCgroup2UnifiedMode(); {
	case v2 && writable(mountPoint):
		return Group{unified: mountPoint}
	case !v2 && writable(memory):
		return Group{CPU: filepath.Join(mountPoint, CPU), Memory: memory, PIDs: filepath.Join(mountPoint, PIDs)}
	}
	return Group{}
}

// The controllers that enforce limits.
const (
	CPU    = "cpu"
	Memory = "memory"
	PIDs   = "pids"
)

// Controllers lists those of CPU, Memory and PIDs that the group has.
func (g Group) Controllers() []string {
	var offered []string
	if dir, v2 := g[unified]; v2 {
		text, _ := os.ReadFile(filepath.Join(dir, "cgroup.controllers")) // a group that is gone has none
		offered = strings.Fields(string(text))
	}
	return slices.DeleteFunc([]string{CPU, Memory, PIDs}, func(name string) bool { return g[name] == "" && !slices.Contains(offered, name) })
}
