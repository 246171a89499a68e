// Package limit turns away what a server has no room for. It refuses at once,
// since a queue would hold the very memory that a limit is there to save.
package limit

import (
	"net"
	"sync"
)

// Slots is room for some things at a time.
type Slots chan struct{}

// NewSlots has room for most.
func NewSlots(most int) Slots { return make(Slots, most) }

// Take says whether there was room. If so, call Free.
func (s Slots) Take() bool {
	select {
	case s <- struct{}{}:
		return true
	default:
		return false
	}
}

// Free gives a slot back.
func (s Slots) Free() { <-s }

// Connections closes each new connection while most are open.
func Connections(l net.Listener, most int) net.Listener { return listener{l, NewSlots(most)} }

type listener struct {
	net.Listener
	slots Slots
}

func (l listener) Accept() (net.Conn, error) {
	for {
		accepted, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if l.slots.Take() {
			return &conn{accepted, sync.OnceFunc(l.slots.Free)}, nil
		}
		_ = accepted.Close() // that is the whole answer
	}
}

type conn struct {
	net.Conn
	free func()
}

func (c *conn) Close() error {
	c.free()
	return c.Conn.Close()
}
