package initproc

import (
	"fmt"
	"unsafe"

	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"
)

// filterFD is the process's one extra file, if it has a seccomp filter.
// Without a filter, a socket of libcontainer's is there.
const filterFD = 3

// arrangeSeccomp has the filter loaded where libcontainer would load it if it
// were built with libseccomp. It has no hook at those points, but it logs there,
// on the thread that will become the container. The keeper checks the result
// before it lets a container run, so a change in these messages cannot leave one unconfined.
func arrangeSeccomp() error {
	var stat unix.Stat_t
	if err := unix.Fstat(filterFD, &stat); err != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG {
		return err
	}
	unix.CloseOnExec(filterFD)
	filter := make(filterHook, stat.Size)
	if n, err := unix.Pread(filterFD, filter, 0); err != nil || n != len(filter) || n == 0 {
		return fmt.Errorf("read the seccomp filter: got %d of %d bytes (%v)", n, len(filter), err)
	}
	logrus.AddHook(filter)
	return nil
}

// filterHook holds a filter's instructions as the kernel takes them.
type filterHook []byte

func (filterHook) Levels() []logrus.Level { return []logrus.Level{logrus.DebugLevel} }

// Fire loads the filter as late as the kernel allows: just before exec with
// no_new_privs, and otherwise while the process still has its capabilities.
func (f filterHook) Fire(entry *logrus.Entry) error {
	var late bool
	switch entry.Message {
	case "read sync type:procRun":
	case "init: about to wait on exec fifo", "setns_init: about to exec":
		late = true
	default:
		return nil
	}
	noNewPrivs, err := unix.PrctlRetInt(unix.PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0)
	if err == nil && late == (noNewPrivs == 1) {
		err = f.load()
	}
	if err != nil {
		fail(fmt.Errorf("load the seccomp filter: %w", err))
	}
	return nil
}

func (f filterHook) load() error {
	program := unix.SockFprog{
		Len:    uint16(len(f) / unix.SizeofSockFilter),
		Filter: (*unix.SockFilter)(unsafe.Pointer(&f[0])),
	}
	// SPEC_ALLOW, as in runc, keeps the filter from turning on a costly Spectre mitigation.
	_, _, errno := unix.RawSyscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER,
		unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return errno
	}
	return nil
}
