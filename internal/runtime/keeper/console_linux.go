package keeper

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/coracle/coracle/internal/runtime/launch"
)

// stallLimit is how long an attached client that reads nothing may hold up a container's output.
const stallLimit = 10 * time.Second

// console carries a container's output to its log and to attached clients, and their input to it.
type console struct {
	child          *launch.Child
	output         *launch.Output
	log            *logFile
	stdout, stderr *logStream
	stdinOnce      bool

	mu sync.Mutex
	// clients is replaced, never changed, so that output can use it without the lock.
	clients []*peer
	closed  bool
}

func newConsole(child *launch.Child, log *logFile, stdinOnce bool) *console {
	c := &console{child: child, log: log, stdinOnce: stdinOnce, stdout: log.stream("stdout"), stderr: log.stream("stderr")}
	c.output = child.CopyOutput(
		func(data []byte) { c.stdout.write(data); c.broadcast(frame{Data: data}) },
		func(data []byte) { c.stderr.write(data); c.broadcast(frame{Data: data, Stderr: true}) },
	)
	return c
}

func (c *console) broadcast(f frame) {
	c.mu.Lock()
	clients := c.clients
	c.mu.Unlock()
	for _, client := range clients {
		if client.conn.SetWriteDeadline(time.Now().Add(stallLimit)) != nil || client.send(f) != nil {
			_ = client.conn.Close() // which ends its serve
		}
	}
}

// close copies the last of an ended container's output, and hangs up on its clients.
func (c *console) close() {
	c.output.Drain()
	c.child.Close()
	c.stdout.flush()
	c.stderr.flush()
	c.log.close()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	for _, client := range c.clients {
		_ = client.conn.Close()
	}
}

func (k *keeper) attach(client *peer, id string) error {
	p := k.find(id)
	client.sending.Lock() // no output may overtake the response
	var res response
	if p == nil || p.console == nil || !p.console.add(client) {
		res.Error = fmt.Sprintf("container %s is not running", id)
	} else {
		defer p.console.remove(client)
	}
	err := client.out.Encode(res)
	client.sending.Unlock()
	if err == nil && res.Error == "" {
		p.console.serve(client)
	}
	return err
}

func (c *console) add(client *peer) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.closed {
		c.clients = append(slices.Clone(c.clients), client)
	}
	return !c.closed
}

func (c *console) remove(client *peer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.clients = slices.DeleteFunc(slices.Clone(c.clients), func(p *peer) bool { return p == client })
}

// serve passes on a client's input until it hangs up. As with containerd, the end
// of its input detaches it, unless that is also the end of the container's.
func (c *console) serve(client *peer) {
	for {
		var f frame
		if client.in.Decode(&f) != nil {
			return
		}
		switch {
		case f.Width != 0 || f.Height != 0:
			c.child.Resize(f.Width, f.Height)
		case c.child.In == nil:
		case !f.End:
			_, _ = c.child.In.Write(f.Data) // a container may close its input and go on
		case c.stdinOnce && !c.child.Terminal:
			_ = c.child.In.Close()
		default:
			return
		}
	}
}
