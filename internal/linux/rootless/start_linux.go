package rootless

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"
)

const (
	self = "/proc/self/exe"
	// ownerVariable tells a process in one of our namespaces who the machine takes it for.
	ownerVariable = "CORACLE_OUTER_UID"

	// The names under which the program is one of this package's helpers.
	waiterName, removerName = "coracle-await-ids", "coracle-remove"
)

// ErrMapping is wrapped by an error of newuidmap or newgidmap.
var ErrMapping = errors.New("map the subordinate ids")

func init() {
	var err error
	switch {
	case len(os.Args) > 2 && os.Args[0] == waiterName:
		err = awaitIDs(os.Args[1], os.Args[2:])
	case len(os.Args) > 0 && os.Args[0] == removerName:
		for _, path := range os.Args[1:] {
			err = errors.Join(err, os.RemoveAll(path))
		}
	default:
		return
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// Start starts cmd as root: in a new user namespace with these ids, unless they are root's.
func Start(cmd *exec.Cmd, ids IDs) error {
	if ids.Root() {
		return cmd.Start()
	}
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = new(syscall.SysProcAttr)
	}
	cmd.SysProcAttr.Cloneflags |= syscall.CLONE_NEWUSER
	cmd.Env = append(cmd.Environ(), ownerVariable+"="+strconv.Itoa(ids.UID))
	if ids.Single() {
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: ids.UID, Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: ids.GID, Size: 1}}
	} else {
		cmd.Path, cmd.Args = self, append([]string{waiterName, cmd.Path}, cmd.Args...)
	}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("enter a user namespace: %w", err)
	}
	if ids.Single() {
		return nil
	}
	groups := make(chan error)
	go func() { groups <- mapIDs(gidMapper, cmd.Process.Pid, ids.GID, ids.SubGIDs) }()
	usersErr := mapIDs(uidMapper, cmd.Process.Pid, ids.UID, ids.SubUIDs)
	for _, err := range []error{usersErr, <-groups} {
		if err != nil {
			_, _ = cmd.Process.Kill(), cmd.Wait() // it would only report the kill
			return err
		}
	}
	return nil
}

// Run is Start, and waits for cmd.
func Run(cmd *exec.Cmd, ids IDs) error {
	if err := Start(cmd, ids); err != nil {
		return err
	}
	return cmd.Wait()
}

// Try says why no namespace can be had with these ids.
func Try(ids IDs) error { return remove(ids) }

func mapIDs(mapper string, pid, own int, ranges Ranges) error {
	args := []string{strconv.Itoa(pid), "0", strconv.Itoa(own), "1"}
	inside := int64(1)
	for _, r := range ranges {
		args = append(args, fmt.Sprint(inside), fmt.Sprint(r.Start), fmt.Sprint(r.Count))
		inside += r.Count
	}
	out, err := exec.Command(mapper, args...).CombinedOutput()
	if said := bytes.TrimSpace(out); err != nil && len(said) > 0 {
		return fmt.Errorf("%w: %s", ErrMapping, said)
	} else if err != nil {
		return fmt.Errorf("%w: %w", ErrMapping, err)
	}
	return nil
}

// awaitIDs runs a program once the namespace has its ids: only a process that is
// root when it executes a program keeps its capabilities. It looks again and again
// rather than reading a pipe, so that the program's descriptors are its caller's alone.
func awaitIDs(program string, args []string) error {
	for began := time.Now(); os.Getuid() != 0 || os.Getgid() != 0; time.Sleep(max(500*time.Microsecond, time.Since(began)/10)) {
		if time.Since(began) > time.Minute {
			return errors.New("nobody gave the user namespace its ids")
		}
	}
	return fmt.Errorf("run %s: %w", program, syscall.Exec(program, args, os.Environ()))
}

// Owner is the id by which the machine's services know this process.
func Owner() int {
	if uid, err := strconv.Atoi(os.Getenv(ownerVariable)); err == nil {
		return uid
	}
	return os.Geteuid()
}
