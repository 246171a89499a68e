// Package flood measures TCP throughput in the same way inside and outside pods.
package flood

import (
	"errors"
	"io"
	"net"
	"time"
)

const chunk = 1 << 18

// Sink reads each connection to its end, until the listener is closed.
func Sink(listener net.Listener) error {
	buffer := make([]byte, chunk)
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		for err == nil {
			_, err = conn.Read(buffer)
		}
		_ = conn.Close() // the sender reports what went wrong
	}
}

// Send writes at least size bytes to a Sink, and waits until it has read them.
func Send(address string, size int) (time.Duration, error) {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	buffer, began := make([]byte, chunk), time.Now()
	for ; size > 0; size -= chunk {
		if _, err := conn.Write(buffer); err != nil {
			return 0, err
		}
	}
	err = conn.(*net.TCPConn).CloseWrite()
	_, readErr := io.Copy(io.Discard, conn)
	return time.Since(began), errors.Join(err, readErr)
}
