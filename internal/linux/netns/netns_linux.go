// Package netns runs code inside a network namespace.
//
// The code runs on a thread that is thrown away afterwards, because a process
// in a user namespace may not return to the network namespace it came from.
package netns

import (
	"context"
	"fmt"
	"net"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// New makes an empty network namespace, which lasts while the file is open or
// something runs in it.
func New() (ns *os.File, err error) {
	err = OnSpareThread(func() error {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return fmt.Errorf("make a network namespace: %w", err)
		}
		ns, err = os.Open("/proc/thread-self/ns/net")
		return err
	})
	return ns, err
}

// Do calls fn inside ns. Sockets that fn opens stay in ns; goroutines that it
// starts are outside.
func Do(ns *os.File, fn func() error) error {
	return OnSpareThread(func() error {
		if err := unix.Setns(int(ns.Fd()), unix.CLONE_NEWNET); err != nil {
			return fmt.Errorf("enter network namespace %s: %w", ns.Name(), err)
		}
		return fn()
	})
}

// OnSpareThread calls fn on a thread that ends with it, so fn may change the
// thread's namespaces. It is never the main thread, which Go cannot end and
// whose namespaces /proc shows as those of the process.
func OnSpareThread(fn func() error) error {
	done := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() == unix.Getpid() {
			defer runtime.UnlockOSThread()
			done <- OnSpareThread(fn)
			return
		}
		done <- fn()
	}()
	return <-done
}

// DoIn is Do for code that usually runs in the namespace it works on: a nil ns means the caller's own.
func DoIn(ns *os.File, fn func() error) error {
	if ns == nil {
		return fn()
	}
	return Do(ns, fn)
}

// Dial connects from inside ns. The address must be a literal one: to look up a
// name, or to race two addresses, the dialer starts goroutines outside ns.
func Dial(ctx context.Context, ns *os.File, network, address string) (conn net.Conn, err error) {
	err = Do(ns, func() error {
		conn, err = new(net.Dialer).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}
