package launch

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"

	"github.com/opencontainers/runc/libcontainer/configs"
)

// Spec is all that is needed to start a container.
type Spec struct {
	Config  *configs.Config
	Command Command
	// Log is the path of the container's log.
	Log string
	// StdinOnce closes the standard input when the first client that attached closes its own.
	StdinOnce bool
}

// Command is a process to start in a container.
type Command struct {
	Args, Env []string
	Dir       string
	UID, GID  int
	Groups    []int
	// Filter is the path of the seccomp filter, if there is one.
	Filter string

	Stdin, Terminal bool
	// Width and Height are the terminal's first size.
	Width, Height uint16
}

// WriteSpec stores a container's Spec.
func (l Layout) WriteSpec(id string, s *Spec) error {
	data, err := json.Marshal(s)
	if err != nil {
		return fmt.Errorf("encode the container's configuration: %w", err)
	}
	return os.WriteFile(l.spec(id), data, 0o600)
}

// ReadSpec returns what WriteSpec stored.
func (l Layout) ReadSpec(id string) (*Spec, error) {
	data, err := os.ReadFile(l.spec(id))
	if err != nil {
		return nil, err
	}
	s := new(Spec)
	if err := json.Unmarshal(data, s); err != nil {
		return nil, fmt.Errorf("decode %s: %w", l.spec(id), err)
	}
	return s, nil
}

// OpenNamespaces has the Spec name by descriptor the namespaces that the container joins, since
// libcontainer refuses a path with a comma. Call done once the container's main process exists.
func (s *Spec) OpenNamespaces() (done func(), err error) {
	var files []*os.File
	done = func() { closeAll(files...) }
	for i, ns := range s.Config.Namespaces {
		if !strings.Contains(ns.Path, ",") {
			continue
		}
		file, err := os.Open(ns.Path)
		if err != nil {
			done()
			return nil, err
		}
		files = append(files, file)
		s.Config.Namespaces[i].Path = fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), file.Fd())
	}
	return done, nil
}
