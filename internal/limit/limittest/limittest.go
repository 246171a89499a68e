// Package limittest checks a server's limit on connections.
package limittest

import (
	"errors"
	"net"
	"testing"

	"github.com/coracle/coracle/internal/testenv"
)

// Connections checks that a server answers beside nearly most idle connections (it may have other clients),
// refuses beside most, and answers again once they are gone. ask makes one request on a connection of its own.
func Connections(t testing.TB, most int, dial func() (net.Conn, error), ask func() error) {
	t.Helper()
	beside := func(idle int, check func() error) func() error {
		return func() error {
			for range idle {
				conn, err := dial()
				if err != nil {
					return err
				}
				defer conn.Close()
				if tcp, ok := conn.(*net.TCPConn); ok {
					_ = tcp.SetLinger(0) // or its port would be lost to other tests for a minute
				}
			}
			return check()
		}
	}
	testenv.Eventually(t, "a connection within the limit is served", beside(most*99/100, ask))
	testenv.Eventually(t, "a connection past the limit is refused", beside(most, func() error {
		if ask() == nil {
			return errors.New("it was served")
		}
		return nil
	}))
	testenv.Eventually(t, "the server answers again", ask)
}
