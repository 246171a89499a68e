package launch

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"

	"github.com/opencontainers/runc/libcontainer"
	"github.com/opencontainers/runc/libcontainer/utils"
	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"
)

// Child is a process in a container, with our ends of its standard streams.
type Child struct {
	Process *libcontainer.Process
	PID     int
	// In is nil unless the command asked for input. With a terminal, In and
	// Out are its master and Err is nil.
	In, Out, Err *os.File
	Terminal     bool
}

// Main prepares a container's main process, which runs once c.Exec is called.
func Main(c *libcontainer.Container, cmd Command) (*Child, error) { return spawn(c, cmd, true) }

// Beside runs a process in a running container.
func Beside(c *libcontainer.Container, cmd Command) (*Child, error) { return spawn(c, cmd, false) }

func spawn(c *libcontainer.Container, cmd Command, main bool) (_ *Child, err error) {
	s := spawning{Child: &Child{Terminal: cmd.Terminal, Process: &libcontainer.Process{
		Init: main, Args: cmd.Args, Env: cmd.Env, Cwd: cmd.Dir,
		UID: cmd.UID, GID: cmd.GID, AdditionalGroups: cmd.Groups,
		ConsoleWidth: cmd.Width, ConsoleHeight: cmd.Height,
	}}}
	defer func() {
		closeAll(s.passing...)
		if err != nil {
			s.Close()
		}
	}()
	// libcontainer passes this on to its init, which would otherwise set up for every core. Our own runtime has read it already.
	if err := os.Setenv("GOMAXPROCS", "1"); err != nil {
		return nil, err
	}
	if err := s.passFilter(cmd.Filter); err != nil {
		return nil, err
	}
	if cmd.Terminal {
		err = s.startOnTerminal(c, cmd.Stdin)
	} else {
		err = s.startOnPipes(c, cmd.Stdin)
	}
	if err != nil {
		return nil, err
	}
	s.PID, err = s.Process.Pid()
	return s.Child, err
}

// spawning is a Child, and the files that are only needed until it has started.
type spawning struct {
	*Child
	passing []*os.File
}

// passFilter hands over the seccomp filter in the way that package initproc expects.
func (s *spawning) passFilter(path string) error {
	if path == "" {
		return nil
	}
	filter, err := os.Open(path)
	if err != nil {
		return err
	}
	s.passing = append(s.passing, filter)
	s.Process.ExtraFiles = []*os.File{filter}
	s.Process.LogLevel = strconv.Itoa(int(logrus.DebugLevel))
	return nil
}

func (s *spawning) startOnPipes(c *libcontainer.Container, stdin bool) error {
	if stdin {
		r, w, err := os.Pipe()
		if err != nil {
			return err
		}
		s.In, s.Process.Stdin, s.passing = w, r, append(s.passing, r)
	}
	for ours, theirs := range map[**os.File]*io.Writer{&s.Out: &s.Process.Stdout, &s.Err: &s.Process.Stderr} {
		r, w, err := os.Pipe()
		if err != nil {
			return err
		}
		*ours, *theirs, s.passing = r, w, append(s.passing, w)
	}
	return c.Start(s.Process)
}

// startOnTerminal has the process make a terminal inside the container and send us its master.
func (s *spawning) startOnTerminal(c *libcontainer.Container, stdin bool) error {
	ours, theirs, err := utils.NewSockPair("console")
	if err != nil {
		return err
	}
	s.Process.ConsoleSocket, s.passing = theirs, append(s.passing, ours, theirs)
	if err := c.Start(s.Process); err != nil {
		return err
	}
	if s.Out, err = receiveFile(ours); err != nil {
		err = errors.Join(err, s.Process.Signal(unix.SIGKILL))
		_, _ = s.Process.Wait() // it only reports the kill
		return fmt.Errorf("receive the terminal: %w", err)
	}
	if stdin {
		s.In = s.Out
	}
	return nil
}

// receiveFile takes a file that has been sent already, and makes it honour deadlines.
func receiveFile(socket *os.File) (*os.File, error) {
	name, control := make([]byte, unix.PathMax), make([]byte, unix.CmsgSpace(4))
	_, n, _, _, err := unix.Recvmsg(int(socket.Fd()), name, control, unix.MSG_CMSG_CLOEXEC|unix.MSG_DONTWAIT)
	if err != nil {
		return nil, err
	}
	messages, err := unix.ParseSocketControlMessage(control[:n])
	if err != nil || len(messages) == 0 {
		return nil, errors.Join(errors.New("no file came"), err)
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil {
		return nil, err
	}
	if err := unix.SetNonblock(fds[0], true); err != nil {
		return nil, errors.Join(err, unix.Close(fds[0]))
	}
	return os.NewFile(uintptr(fds[0]), "terminal"), nil
}

// Resize sets the size of the process's terminal, if it still has one.
func (c *Child) Resize(width, height uint16) {
	if raw, err := c.Out.SyscallConn(); c.Terminal && err == nil {
		_ = raw.Control(func(fd uintptr) {
			_ = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &unix.Winsize{Col: width, Row: height})
		})
	}
}

// Close closes our ends of the streams.
func (c *Child) Close() { closeAll(c.In, c.Out, c.Err) }

func closeAll(files ...*os.File) {
	for _, file := range files {
		_ = file.Close() // nil and closed files are among them
	}
}
