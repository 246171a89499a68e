// Package redial connects a node to the API server so that it catches up as soon
// as a broken link is mended.
//
// Otherwise two back-offs grow while the link is down: TCP's on a connection that
// still looks open, and each informer's after a failed dial. A node could then be
// Ready for a minute while it knew nothing of new pods and Services.
package redial

import (
	"context"
	"errors"
	"net"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// deadAfter closes a connection whose peer's kernel has said nothing. A busy server does not count.
	deadAfter = 6 * time.Second
	probeEach = 2 * time.Second
	attempt   = 2 * time.Second
	pause     = 200 * time.Millisecond
	// Patience is as long as an informer takes to forget its last failure.
	Patience = 2 * time.Minute
)

// Dial keeps trying while the address is out of reach. A refusal is an answer, and is returned at once.
func Dial(ctx context.Context, network, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	dialer := net.Dialer{
		Timeout:         attempt,
		KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: probeEach, Interval: probeEach},
		Control:         limitSilence,
	}
	for {
		conn, err := dialer.DialContext(ctx, network, address)
		if !os.IsTimeout(err) && !errors.Is(err, unix.EHOSTUNREACH) && !errors.Is(err, unix.ENETUNREACH) {
			return conn, err
		}
		select {
		case <-ctx.Done():
			return nil, err
		case <-time.After(pause):
		}
	}
}

func limitSilence(_, _ string, raw syscall.RawConn) error {
	var set error
	err := raw.Control(func(fd uintptr) {
		set = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(deadAfter.Milliseconds()))
	})
	return errors.Join(err, set)
}
