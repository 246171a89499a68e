package keeper

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"syscall"
	"time"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/cgroups/manager"
	"github.com/opencontainers/runc/libcontainer"
	"github.com/opencontainers/runc/libcontainer/configs"

	"github.com/coracle/coracle/internal/linux/mountns"
	"github.com/coracle/coracle/internal/runtime/launch"
)

func (k *keeper) startContainer(p *process) error {
	id := p.state.ID
	spec, err := k.layout.ReadSpec(id)
	if err != nil {
		return err
	}
	done, err := spec.OpenNamespaces()
	if err != nil {
		return err
	}
	defer done()
	container, err := libcontainer.Create(k.layout.Libcontainer(), id, spec.Config)
	if err != nil {
		return err
	}
	p.signal = func(signal syscall.Signal) error {
		if err := container.Signal(signal); !errors.Is(err, libcontainer.ErrNotRunning) && !errors.Is(err, os.ErrProcessDone) {
			return err
		}
		return nil
	}
	var stragglers *mountns.Held
	p.release = func(state *State) {
		if stragglers != nil {
			if err := stragglers.End(); err != nil {
				slog.Error("End what a container left running", "id", id, "err", err)
			}
		}
		state.OOMKilled = state.ExitCode != 0 && ranOutOfMemory(spec.Config.Cgroups)
		// This also kills what the container left behind in a shared PID namespace.
		if err := destroy(container); err != nil {
			slog.Error("Clean up after a container", "id", id, "err", err)
		}
		if p.console != nil {
			p.console.close()
		}
	}
	log, err := openLog(spec.Log, k.logLimits.Load)
	if err != nil {
		return err
	}
	child, err := launch.Main(container, spec.Command)
	if err != nil {
		log.close()
		return err
	}
	p.state.PID, p.console = child.PID, newConsole(child, log, spec.StdinOnce)
	// With neither a cgroup nor a PID namespace of its own, only its mounts tell a container's processes.
	if spec.Config.RootlessCgroups && !spec.Config.Namespaces.IsPrivate(configs.NEWPID) {
		if stragglers, err = mountns.Hold(child.PID); err != nil {
			return err
		}
	}
	if spec.Command.Filter != "" {
		if err := checkConfined(child.PID); err != nil {
			return err
		}
	}
	return container.Exec()
}

func ranOutOfMemory(config *cgroups.Cgroup) bool {
	group, err := manager.New(config)
	if err != nil {
		return false
	}
	kills, _ := group.OOMKillCount() // a start that failed leaves no cgroup
	return kills > 0
}

// destroy tries again for a few seconds: a command that was just being run in the
// container may join its cgroup after the first try has emptied it.
func destroy(container *libcontainer.Container) error {
	err := container.Destroy()
	for pause := 20 * time.Millisecond; err != nil && pause < 2*time.Second; pause *= 2 {
		time.Sleep(pause)
		err = container.Destroy()
	}
	return err
}

// checkConfined makes sure that a process has a seccomp filter beyond any that it inherited.
func checkConfined(pid int) error {
	ours, err := seccompStatus(os.Getpid())
	if err != nil {
		return err
	}
	theirs, err := seccompStatus(pid)
	if err == nil && bytes.Equal(ours, theirs) {
		return errors.New("the seccomp profile was not applied")
	}
	return err
}

// seccompStatus returns the kernel's lines on a process's seccomp mode and its count of filters.
func seccompStatus(pid int) (lines []byte, err error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	for line := range bytes.Lines(status) {
		if bytes.HasPrefix(line, []byte("Seccomp")) {
			lines = append(lines, line...)
		}
	}
	return lines, err
}
