package publish

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/internal/linux/netns"
	"github.com/coracle/coracle/internal/network/relay"
)

const (
	dialTimeout = 30 * time.Second
	// A port below firstFreePort may need privileges. Its usual stand-in is
	// standInOffset higher: 8080 for 80, and 8443 for 443.
	firstFreePort = 1024
	standInOffset = 8000
)

// listener is a published port. Its socket is a *net.TCPListener, a *net.UDPConn or nil.
type listener struct {
	Port
	socket io.Closer
	// standIn is the socket that served while the wanted port was taken. The user may still have its URL.
	standIn io.Closer
	// displaced is set while something else has the wanted port.
	displaced bool
}

// open listens where w asks, or else on another port of that address.
func open(w want) listener {
	l := listener{Port: Port{Kind: w.kind, Target: w.target, TargetPort: w.to.Port(), Protocol: string(w.protocol)}}
	if w.mapped {
		l.reachedAt(w, w.listen.Port())
		return l
	}
	first := l.bind(w, w.listen.Port())
	if first == nil {
		return l
	}
	l.Problem, l.displaced = explain(w, first), errors.Is(first, unix.EADDRINUSE) || errors.Is(first, unix.EADDRNOTAVAIL)
	if port := w.listen.Port(); port >= firstFreePort || l.bind(w, port+standInOffset) != nil {
		_ = l.bind(w, 0) // if this fails too, it is for the reason already given
	}
	return l
}

// reclaim takes the wanted port, if it has come free, and says whether it did.
func (l *listener) reclaim(w want) bool {
	standIn := l.socket
	if !l.displaced || l.bind(w, w.listen.Port()) != nil {
		return false
	}
	l.standIn, l.displaced, l.Problem = standIn, false, ""
	return true
}

func (l *listener) bind(w want, port uint16) error {
	at := netip.AddrPortFrom(w.listen.Addr(), port)
	family := "4"
	if at.Addr().Is6() {
		family = "6"
	}
	switch w.protocol {
	case corev1.ProtocolTCP:
		socket, err := net.ListenTCP("tcp"+family, net.TCPAddrFromAddrPort(at))
		if err != nil {
			return err
		}
		l.socket, port = socket, socket.Addr().(*net.TCPAddr).AddrPort().Port()
	case corev1.ProtocolUDP:
		socket, err := net.ListenUDP("udp"+family, net.UDPAddrFromAddrPort(at))
		if err != nil {
			return err
		}
		l.socket, port = socket, socket.LocalAddr().(*net.UDPAddr).AddrPort().Port()
	default:
		return errors.New("only TCP and UDP are published")
	}
	l.reachedAt(w, port)
	return nil
}

func (l *listener) reachedAt(w want, port uint16) {
	l.Address = netip.AddrPortFrom(w.listen.Addr(), port)
	host := l.Address.String()
	if l.Address.Addr().IsUnspecified() {
		host = fmt.Sprintf("localhost:%d", port)
	}
	if w.scheme == "http" {
		host = strings.TrimSuffix(host, ":80")
	}
	l.URL = w.scheme + "://" + host
}

func explain(w want, err error) string {
	port := fmt.Sprintf("%s/%s", w.listen, w.protocol)
	switch {
	case errors.Is(err, unix.EADDRINUSE):
		return port + " is in use on this machine"
	case errors.Is(err, unix.EACCES):
		return port + " needs privileges on this machine"
	case errors.Is(err, unix.EADDRNOTAVAIL):
		return port + " is not an address of this machine"
	}
	return fmt.Sprintf("%s cannot be opened: %v", port, err)
}

// close leaves TCP connections to finish, as they do when a Service is deleted.
func (l listener) close() {
	for _, socket := range []io.Closer{l.socket, l.standIn} {
		if socket != nil {
			_ = socket.Close() // the end of the context may have closed it
		}
	}
}

// serve carries traffic into the fabric until the socket is closed and its connections have ended.
func (l listener) serve(ctx context.Context, fabric *os.File, w want) {
	dial := func(network string, client netip.AddrPort) (net.Conn, error) {
		if !w.allows(client.Addr()) {
			return nil, fmt.Errorf("%s is outside the source ranges of %s", client, w.target)
		}
		ctx, cancel := context.WithTimeout(ctx, dialTimeout)
		defer cancel()
		return netns.Dial(ctx, fabric, network, w.to.String())
	}
	switch socket := l.socket.(type) {
	case *net.TCPListener:
		relay.Streams(ctx, socket, func(near *net.TCPConn) (*net.TCPConn, error) {
			conn, err := dial("tcp4", near.RemoteAddr().(*net.TCPAddr).AddrPort())
			far, _ := conn.(*net.TCPConn)
			return far, err
		})
	case *net.UDPConn:
		relay.Datagrams(ctx, socket, func(client, _ netip.AddrPort) (relay.Route, error) {
			conn, err := dial("udp4", client)
			far, _ := conn.(*net.UDPConn)
			return relay.Route{Far: far}, err
		})
	}
}
