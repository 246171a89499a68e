package supervisor

import (
	"context"
	"errors"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/coracle/coracle/internal/cluster/control"
	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/linux/netns"
)

const (
	firstRetry = 50 * time.Millisecond
	lastRetry  = 5 * time.Second
	// A part that has run for steady did not fail to start, and is restarted at once.
	steady = 2 * time.Second
)

// process is one part of the cluster, through all its restarts.
type process struct {
	dir spec.Dir
	// hurry cuts the wait before a restart short.
	hurry chan struct{}

	mu   sync.Mutex
	part control.Part
}

func newProcess(dir spec.Dir, name, node string) *process {
	logName := name
	if node != "" {
		logName = node + "." + name
	}
	return &process{dir: dir, hurry: make(chan struct{}, 1), part: control.Part{Name: name, Node: node, Log: dir.Log(logName)}}
}

func (p *process) state() control.Part {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.part
}

func (p *process) update(change func(*control.Part)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change(&p.part)
}

// launch says how to run a process once.
type launch struct {
	files []*os.File
	attr  syscall.SysProcAttr
	// output takes the place of the part's log file.
	output *os.File
	// enter moves the starting thread into the namespaces that the process inherits.
	enter func() error
	// started runs once the process exists. An error kills it.
	started func(pid int) error
	// stop picks the signal that ends the process. It is killed if it outlasts patience.
	stop     func() os.Signal
	patience time.Duration
}

// run runs the process until it ends, or until ctx does.
func (p *process) run(ctx context.Context, l launch) (err error) {
	part := p.state()
	logFile := l.output
	if logFile == nil {
		if logFile, err = OpenLog(part.Log); err != nil {
			return err
		}
		defer logFile.Close()
	}
	program := p.dir.Program()
	if part.Name == spec.Keeper {
		program = p.dir.EarlyProgram()
	}
	cmd := exec.CommandContext(ctx, program, spec.PartCommand, part.Name, string(p.dir))
	if part.Node != "" {
		cmd.Args = append(cmd.Args, part.Node)
	}
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.ExtraFiles, cmd.SysProcAttr = "/", logFile, logFile, l.files, &l.attr
	// A plain list costs a part much less than a streamed one, which flushes each object by itself.
	cmd.Env = append(os.Environ(), "KUBE_FEATURE_WatchListClient=false")
	if l.stop != nil {
		cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(l.stop()) }, l.patience
	}
	// The parent-death signal follows the thread that forked, so that thread stays until the end.
	return netns.OnSpareThread(func() error {
		if l.enter != nil {
			if err := l.enter(); err != nil {
				return err
			}
		}
		if err := cmd.Start(); err != nil {
			return err
		}
		// Another goroutine is outside the namespaces that this thread has entered.
		ended := make(chan error)
		go func() { ended <- p.wait(cmd, l.started) }()
		return <-ended
	})
}

func (p *process) wait(cmd *exec.Cmd, started func(pid int) error) error {
	p.update(func(part *control.Part) { part.PID, part.Started = cmd.Process.Pid, time.Now() })
	defer p.update(func(part *control.Part) { part.PID = 0 })
	if started != nil {
		if err := started(cmd.Process.Pid); err != nil {
			_ = cmd.Process.Kill() // it may have ended by itself
			_ = cmd.Wait()
			return err
		}
	}
	if err := cmd.Wait(); err != nil {
		return err
	}
	return errors.New("exit status 0")
}

// keep calls once again whenever it returns, until ctx ends.
func (p *process) keep(ctx context.Context, once func() error) {
	for delay := firstRetry; ; delay = min(2*delay, lastRetry) {
		began := time.Now()
		err := once()
		if ctx.Err() != nil {
			return
		}
		if time.Since(began) > steady {
			delay = firstRetry
		}
		p.update(func(part *control.Part) {
			part.Failures++
			part.LastFailure = err.Error()
			log.Printf("%s ended: %v; it starts again in %v", strings.TrimSuffix(filepath.Base(part.Log), ".log"), err, delay)
		})
		select {
		case <-ctx.Done():
			return
		case <-p.hurry:
		case <-time.After(delay):
		}
	}
}

// revive restarts the process now if it is waiting to be.
func (p *process) revive() {
	if p.state().PID != 0 {
		return
	}
	select {
	case p.hurry <- struct{}{}:
	default:
	}
}
