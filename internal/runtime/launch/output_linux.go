package launch

import (
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// linger is how long a stream may be silent after its process has ended. Only
// a process that was left in the background keeps it open that long.
const linger = time.Second

// Output copies what a Child writes.
type Output struct {
	files   []*os.File
	exited  atomic.Bool
	copying sync.WaitGroup
}

// CopyOutput calls stdout and stderr, each from a goroutine of its own, with
// what the process writes. They must not keep the bytes.
func (c *Child) CopyOutput(stdout, stderr func([]byte)) *Output {
	o := new(Output)
	for file, to := range map[*os.File]func([]byte){c.Out: stdout, c.Err: stderr} {
		if file != nil {
			o.files = append(o.files, file)
			o.copying.Go(func() { o.copy(file, to) })
		}
	}
	return o
}

// Drain returns when the rest of an exited process's output has been copied,
// or the Child is closed.
func (o *Output) Drain() {
	o.exited.Store(true)
	for _, file := range o.files {
		_ = file.SetReadDeadline(time.Now().Add(linger)) // a closed file needs none
	}
	o.copying.Wait()
}

type buffer [32 << 10]byte

// buffers lets a silent container hold none.
var buffers = sync.Pool{New: func() any { return new(buffer) }}

func (o *Output) copy(file *os.File, to func([]byte)) {
	raw, err := file.SyscallConn()
	for err == nil {
		var buf *buffer
		var n int
		read := func(fd uintptr) bool {
			buf = buffers.Get().(*buffer)
			var readErr error
			if n, readErr = unix.Read(int(fd), buf[:]); errors.Is(readErr, unix.EAGAIN) {
				buffers.Put(buf)
				buf = nil
			}
			return buf != nil
		}
		// Past its deadline Read does not look, though it may be this process that was slow.
		if err = raw.Read(read); errors.Is(err, os.ErrDeadlineExceeded) {
			err = raw.Control(func(fd uintptr) { read(fd) })
		}
		if n <= 0 { // the end of a pipe, or the EIO that ends a terminal
			return
		}
		to(buf[:n])
		buffers.Put(buf)
		if o.exited.Load() {
			err = file.SetReadDeadline(time.Now().Add(linger))
		}
	}
}
