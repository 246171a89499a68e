package container

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/cyphar/filepath-securejoin/pathrs-lite"
	"github.com/moby/sys/user"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/coracle/coracle/internal/linux/rootless"
	"github.com/coracle/coracle/internal/runtime/launch"
)

// maxUserFile bounds what is read of an image's /etc/passwd and /etc/group.
const maxUserFile = 16 << 20

// setUser decides who a command runs as, from the security context, the image's user and the image's files.
func setUser(command *launch.Command, rootfs string, security *cri.LinuxContainerSecurityContext, imageUser string) error {
	passwd, passwdErr := readInRoot(rootfs, "/etc/passwd")
	groups, groupsErr := readInRoot(rootfs, "/etc/group")
	if err := errors.Join(passwdErr, groupsErr); err != nil {
		return err
	}
	name, group := userAndGroup(security, imageUser)
	find := func(spec string) (*user.ExecUser, error) {
		return user.GetExecUser(spec, nil, bytes.NewReader(passwd), bytes.NewReader(groups))
	}
	found, err := find(name)
	if err != nil {
		return err
	}
	command.UID, command.GID = found.Uid, found.Gid
	if group != "" {
		inGroup, err := find(name + ":" + group)
		if err != nil {
			return err
		}
		command.GID = inGroup.Gid
	}
	command.Groups = []int{command.GID}
	if security.GetSupplementalGroupsPolicy() == cri.SupplementalGroupsPolicy_Merge {
		command.Groups = append(command.Groups, found.Sgids...)
	}
	for _, id := range security.GetSupplementalGroups() {
		command.Groups = append(command.Groups, int(id))
	}
	slices.Sort(command.Groups)
	command.Groups = slices.Compact(command.Groups)
	// The kernel would cut 4294967296 down to root, after runAsNonRoot had passed it.
	for _, id := range append([]int{command.UID}, command.Groups...) {
		if id < 0 || int64(id) >= math.MaxUint32 {
			return fmt.Errorf("the image's /etc/passwd or /etc/group gives the id %d, which is out of range", id)
		}
	}
	return nil
}

// keepToMappedIDs refuses a user or group that was asked for and that the node's user namespace
// lacks. It leaves out such a group if only the image's /etc/group lists it: Alpine's root is in a dozen.
func keepToMappedIDs(command *launch.Command, askedGroups []int64) error {
	if err := rootless.Users.Check(int64(command.UID)); err != nil {
		return err
	}
	for _, id := range append([]int64{int64(command.GID)}, askedGroups...) {
		if err := rootless.Groups.Check(id); err != nil {
			return err
		}
	}
	command.Groups = slices.DeleteFunc(command.Groups, func(id int) bool { return rootless.Groups.Check(int64(id)) != nil })
	return nil
}

// userAndGroup keeps the image's group only with the image's user.
func userAndGroup(security *cri.LinuxContainerSecurityContext, imageUser string) (name, group string) {
	name, group, _ = strings.Cut(imageUser, ":")
	asked := security.GetRunAsUsername()
	if id := security.GetRunAsUser(); id != nil {
		asked = strconv.FormatInt(id.Value, 10)
	}
	if asked != "" && asked != name {
		name, group = asked, ""
	}
	if id := security.GetRunAsGroup(); id != nil {
		group = strconv.FormatInt(id.Value, 10)
	}
	return name, group
}

// readInRoot reads a file of an image, whose links must not lead outside it. A missing file is empty.
func readInRoot(root, path string) ([]byte, error) {
	handle, err := pathrs.OpenInRoot(root, path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("open the image's %s: %w", path, err)
	}
	defer handle.Close()
	if info, err := handle.Stat(); err != nil || !info.Mode().IsRegular() || info.Size() > maxUserFile {
		return nil, errors.Join(fmt.Errorf("the image's %s is not a regular file of at most %d MiB", path, maxUserFile>>20), err)
	}
	file, err := pathrs.Reopen(handle, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}

func userOf(command launch.Command) *cri.ContainerUser {
	u := &cri.LinuxContainerUser{Uid: int64(command.UID), Gid: int64(command.GID)}
	for _, id := range command.Groups {
		u.SupplementalGroups = append(u.SupplementalGroups, int64(id))
	}
	return &cri.ContainerUser{Linux: u}
}
