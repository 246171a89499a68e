// Package relay carries TCP connections and UDP flows between two sockets,
// which may be in different network namespaces.
package relay

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"k8s.io/klog/v2"
)

// errorPause keeps a loop from spinning while the process is out of file descriptors.
const errorPause = 100 * time.Millisecond

// Streams joins each connection that the listener accepts to the one that far
// gives for it. It returns once the listener is closed and those connections
// have ended. The end of ctx closes them all.
func Streams(ctx context.Context, listener *net.TCPListener, far func(near *net.TCPConn) (*net.TCPConn, error)) {
	var streams sync.WaitGroup
	defer streams.Wait()
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	for {
		near, err := listener.AcceptTCP()
		if errors.Is(err, net.ErrClosed) {
			break
		}
		if err != nil {
			klog.FromContext(ctx).Error(err, "Cannot accept a connection")
			time.Sleep(errorPause)
			continue
		}
		streams.Go(func() {
			other, err := far(near)
			if err != nil {
				abort(near)
				return
			}
			join(ctx, near, other)
		})
	}
}

// join passes on half-closes and resets, so that each end sees what the other did.
func join(ctx context.Context, a, b *net.TCPConn) {
	defer a.Close()
	defer b.Close()
	abortBoth := func() {
		abort(a)
		abort(b)
	}
	defer context.AfterFunc(ctx, abortBoth)()
	pump := func(to, from *net.TCPConn) {
		_, err := io.Copy(to, from) // the kernel splices the bytes
		if err != nil {
			abortBoth()
			return
		}
		_ = to.CloseWrite() // if the connection has gone, the other pump says so
	}
	var back sync.WaitGroup
	back.Go(func() { pump(a, b) })
	pump(b, a)
	back.Wait()
}

// abort resets a connection, which may have ended already.
func abort(conn *net.TCPConn) {
	_ = conn.SetLinger(0)
	_ = conn.Close()
}
