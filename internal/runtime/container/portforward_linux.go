package container

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"

	"github.com/coracle/coracle/internal/linux/netns"
)

// PortForward implements runtime.Runtime.
func (r *Runtime) PortForward(ctx context.Context, id string, port int32, stream io.ReadWriteCloser) error {
	s, err := r.ReadySandbox(id)
	if err != nil {
		return err
	}
	conn, err := r.dialLocalhost(ctx, s, uint16(port))
	if err != nil {
		return fmt.Errorf("failed to connect to localhost:%d inside namespace %q: %w", port, id, err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	go func() { // it ends when the caller closes the stream
		if _, err := io.Copy(conn, stream); err != nil {
			_ = conn.Close()
		}
		_ = conn.CloseWrite()
	}()
	if _, err = io.Copy(stream, conn); errors.Is(err, net.ErrClosed) {
		return nil
	}
	return err
}

func (r *Runtime) dialLocalhost(ctx context.Context, s *sandbox, port uint16) (conn *net.TCPConn, err error) {
	dial := func() (failures error) {
		for _, host := range []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()} {
			var err error
			if conn, err = new(net.Dialer).DialTCP(ctx, "tcp", netip.AddrPort{}, netip.AddrPortFrom(host, port)); err == nil {
				return nil
			}
			failures = errors.Join(failures, err)
		}
		return failures
	}
	if hostNetwork(s.Own.config()) {
		err = dial()
		return conn, err
	}
	ns, err := os.Open(r.layout.Namespace(s.ID, "net"))
	if err != nil {
		return nil, err
	}
	defer ns.Close()
	err = netns.Do(ns, dial)
	return conn, err
}
