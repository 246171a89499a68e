package relay

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/klog/v2"
)

const (
	maxDatagram = 1 << 16
	// flowIdle is the kernel's own timeout for a UDP flow that has been answered.
	flowIdle = 2 * time.Minute
	// maxFlows bounds the sockets of one listener. The quietest flow makes room for a new one.
	maxFlows = 1024
)

// Route is where one client's datagrams go, and how answers return.
type Route struct {
	// Far is connected to the server.
	Far *net.UDPConn
	// Back sends the answers, if the listener cannot because the client wrote to another address.
	Back *net.UDPConn
}

func (r Route) close() {
	_ = r.Far.Close() // a UDP socket has nothing to flush
	if r.Back != nil {
		_ = r.Back.Close()
	}
}

// flowKey has a destination only on a transparent listener.
type flowKey struct{ client, destination netip.AddrPort }

type flow struct {
	Route
	used atomic.Int64 // Unix nanoseconds
}

type flows struct {
	listener *net.UDPConn
	// buffers are held only while a datagram is, so that quiet flows cost little.
	buffers sync.Pool
	running sync.WaitGroup

	mu   sync.Mutex
	open map[flowKey]*flow
}

// Datagrams carries the listener's datagrams until it is closed, or ctx ends.
// It calls route for each new flow. The destination is the address that the
// client wrote to, if the listener has IP_RECVORIGDSTADDR set.
func Datagrams(ctx context.Context, listener *net.UDPConn, route func(client, destination netip.AddrPort) (Route, error)) {
	f := &flows{listener: listener, open: map[flowKey]*flow{}}
	f.buffers.New = func() any { return new([maxDatagram]byte) }
	defer f.closeAll()
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	data, control := make([]byte, maxDatagram), make([]byte, 64)
	for {
		n, controlLen, _, client, err := listener.ReadMsgUDPAddrPort(data, control)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			klog.FromContext(ctx).Error(err, "Cannot read a datagram")
			time.Sleep(errorPause)
			continue
		}
		// A datagram that cannot be delivered is lost, as on any network.
		if flow, err := f.find(flowKey{client, originalDestination(control[:controlLen])}, route); err == nil {
			flow.used.Store(time.Now().UnixNano())
			_, _ = flow.Far.Write(data[:n])
		}
	}
}

func originalDestination(control []byte) netip.AddrPort {
	messages, _ := unix.ParseSocketControlMessage(control) // the kernel wrote them
	for _, message := range messages {
		if address, err := unix.ParseOrigDstAddr(&message); err == nil {
			if in, ok := address.(*unix.SockaddrInet4); ok {
				return netip.AddrPortFrom(netip.AddrFrom4(in.Addr), uint16(in.Port))
			}
		}
	}
	return netip.AddrPort{}
}

func (f *flows) find(key flowKey, route func(client, destination netip.AddrPort) (Route, error)) (*flow, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if known := f.open[key]; known != nil {
		return known, nil
	}
	to, err := route(key.client, key.destination)
	if err != nil {
		return nil, err
	}
	if len(f.open) >= maxFlows {
		f.closeQuietest()
	}
	fresh := &flow{Route: to}
	fresh.used.Store(time.Now().UnixNano())
	f.open[key] = fresh
	f.running.Go(func() {
		f.answer(key.client, fresh)
		f.mu.Lock()
		defer f.mu.Unlock()
		if fresh.close(); f.open[key] == fresh {
			delete(f.open, key)
		}
	})
	return fresh, nil
}

func (f *flows) closeQuietest() {
	var quietest flowKey
	for key, flow := range f.open {
		if least := f.open[quietest]; least == nil || flow.used.Load() < least.used.Load() {
			quietest = key
		}
	}
	f.open[quietest].close()
	delete(f.open, quietest)
}

func (f *flows) closeAll() {
	f.mu.Lock()
	for _, flow := range f.open {
		flow.close()
	}
	f.mu.Unlock()
	f.running.Wait()
}

// answer returns the server's datagrams until the flow is idle, refused or closed.
func (f *flows) answer(client netip.AddrPort, flow *flow) {
	back := flow.Back
	if back == nil {
		back = f.listener
	}
	for {
		idleAt := time.Unix(0, flow.used.Load()).Add(flowIdle)
		if time.Now().After(idleAt) || flow.Far.SetReadDeadline(idleAt) != nil {
			return
		}
		err := f.receive(flow.Far, func(data []byte) {
			flow.used.Store(time.Now().UnixNano())
			_, _ = back.WriteToUDPAddrPort(data, client)
		})
		if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			return
		}
	}
}

// receive waits for one datagram without holding a buffer.
func (f *flows) receive(conn *net.UDPConn, use func([]byte)) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var readErr error
	err = raw.Read(func(fd uintptr) (done bool) {
		buffer := f.buffers.Get().(*[maxDatagram]byte)
		defer f.buffers.Put(buffer)
		var n int
		if n, readErr = unix.Read(int(fd), buffer[:]); readErr == nil {
			use(buffer[:n])
		}
		return readErr != unix.EAGAIN
	})
	if err != nil {
		return err
	}
	return readErr
}
