package container

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"syscall"
	"time"

	"github.com/opencontainers/runc/libcontainer"
	"github.com/opencontainers/runc/libcontainer/utils"
	"golang.org/x/sys/unix"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
	"k8s.io/cri-streaming/pkg/streaming/remotecommand"
	utilexec "k8s.io/utils/exec"

	"github.com/coracle/coracle/internal/runtime"
	"github.com/coracle/coracle/internal/runtime/launch"
)

const (
	// maxSyncOutput bounds what ExecSync keeps of each stream.
	maxSyncOutput = 1 << 20
	// firstSizeWait is how long a command waits for its terminal's size, which clients send at once.
	firstSizeWait = 250 * time.Millisecond
)

// streams are a client's ends of a command's standard streams.
type streams struct {
	in       io.Reader
	out, err io.Writer
	terminal bool
	resize   <-chan remotecommand.TerminalSize
}

// ExecSync implements runtime.Runtime.
func (r *Runtime) ExecSync(ctx context.Context, id string, cmd []string, timeout time.Duration) (stdout, stderr []byte, err error) {
	var out, errOut cappedBuffer
	err = r.run(ctx, id, cmd, streams{out: &out, err: &errOut}, timeout)
	return out.kept.Bytes(), errOut.kept.Bytes(), err
}

type cappedBuffer struct{ kept bytes.Buffer }

func (b *cappedBuffer) Write(data []byte) (int, error) {
	b.kept.Write(data[:min(len(data), maxSyncOutput-b.kept.Len())])
	return len(data), nil
}

// Exec implements runtime.Runtime.
func (r *Runtime) Exec(ctx context.Context, id string, cmd []string, in io.Reader, out, err io.WriteCloser, tty bool, resize <-chan remotecommand.TerminalSize) error {
	return r.run(ctx, id, cmd, streams{in: in, out: orDiscard(out), err: orDiscard(err), terminal: tty, resize: resize}, 0)
}

func orDiscard(w io.Writer) io.Writer {
	if w == nil {
		return io.Discard
	}
	return w
}

// run kills the command if its client goes away. The timeout counts from the command's start.
func (r *Runtime) run(ctx context.Context, id string, args []string, client streams, timeout time.Duration) error {
	child, err := r.spawn(id, args, client)
	if err != nil {
		return fmt.Errorf("failed to exec in container: %w", err)
	}
	defer child.Close()
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	if timeout > 0 {
		defer time.AfterFunc(timeout, func() { abort(runtime.ErrTimeout) }).Stop()
	}
	go followSize(ctx, client.resize, child.Resize)
	if client.in != nil {
		go feed(child, client.in) // it ends when the caller closes the stream
	}
	copyTo := func(w io.Writer) func([]byte) {
		return func(data []byte) {
			if _, err := w.Write(data); err != nil {
				abort(err)
			}
		}
	}
	output := child.CopyOutput(copyTo(client.out), copyTo(client.err))
	defer context.AfterFunc(ctx, child.Close)()
	err = wait(ctx, child)
	r.children.forget(child)
	output.Drain()
	return err
}

func (r *Runtime) spawn(id string, args []string, client streams) (*launch.Child, error) {
	if len(args) == 0 {
		return nil, errors.New("no command specified")
	}
	if _, err := r.ContainerIn(id, cri.ContainerState_CONTAINER_RUNNING); err != nil {
		return nil, err
	}
	spec, err := r.layout.ReadSpec(id)
	if err != nil {
		return nil, err
	}
	command := spec.Command
	command.Args, command.Stdin, command.Terminal = args, client.in != nil, client.terminal
	command.Env = append(terminalEnv(client.terminal), command.Env...)
	if client.terminal && client.resize != nil {
		select {
		case size := <-client.resize:
			command.Width, command.Height = size.Width, size.Height
		case <-time.After(firstSizeWait):
		}
	}
	c, err := libcontainer.Load(r.layout.Libcontainer(), id)
	if err != nil {
		return nil, err
	}
	return r.children.start(func() (*launch.Child, error) { return launch.Beside(c, command) })
}

// wait reaps the command, and kills its process group if ctx ends first.
func wait(ctx context.Context, child *launch.Child) error {
	spare := context.AfterFunc(ctx, func() { _ = unix.Kill(-child.PID, unix.SIGKILL) })
	_, err := child.Process.Wait()
	var exit *exec.ExitError
	switch {
	case !spare():
		return context.Cause(ctx)
	case errors.As(err, &exit):
		code := utils.ExitStatus(unix.WaitStatus(exit.Sys().(syscall.WaitStatus)))
		return utilexec.CodeExitError{Code: code, Err: fmt.Errorf("command terminated with exit code %d", code)}
	}
	return err
}

// feed copies input to a command, and then tells it that no more will come.
func feed(child *launch.Child, in io.Reader) {
	const endOfFile = "\x04" // Ctrl-D
	if _, _ = io.Copy(child.In, in); child.Terminal {
		_, _ = child.In.WriteString(endOfFile)
	} else {
		_ = child.In.Close()
	}
}

func followSize(ctx context.Context, sizes <-chan remotecommand.TerminalSize, resize func(width, height uint16)) {
	for {
		select {
		case <-ctx.Done():
			return
		case size, ok := <-sizes:
			if !ok {
				return
			}
			if size != (remotecommand.TerminalSize{}) {
				resize(size.Width, size.Height)
			}
		}
	}
}

// Attach implements runtime.Runtime.
func (r *Runtime) Attach(ctx context.Context, id string, in io.Reader, out, errOut io.WriteCloser, _ bool, resize <-chan remotecommand.TerminalSize) error {
	if _, err := r.ContainerIn(id, cri.ContainerState_CONTAINER_RUNNING); err != nil {
		return err
	}
	attached, err := r.keeper.Attach(ctx, id)
	if err != nil {
		return err
	}
	ctx, detach := context.WithCancel(ctx)
	defer detach()
	context.AfterFunc(ctx, func() { _ = attached.Close() })
	go followSize(ctx, resize, attached.Resize)
	if in != nil {
		go func() { // it ends when the caller closes the stream
			_, _ = io.Copy(attached, in)
			_ = attached.EndInput()
		}()
	}
	return attached.CopyOutput(orDiscard(out), orDiscard(errOut))
}
