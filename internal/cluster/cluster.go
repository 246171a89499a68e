// Package cluster is a local cluster's life as commands see it: creating,
// resuming, stopping and deleting it, and changing its nodes.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/coracle/coracle/internal/cluster/control"
	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/filelock"
)

// Progress hears what a command is doing.
type Progress interface {
	// Step reports something that is done.
	Step(format string, args ...any)
	// Note reports a wait, or something to know.
	Note(format string, args ...any)
	Warn(format string, args ...any)
}

// Cluster is a name in a home. It need not exist.
type Cluster struct {
	Dir      spec.Dir
	Progress Progress
	// UserKubeconfigs are the files that kubectl reads. With none, the context goes nowhere.
	UserKubeconfigs []string
}

// Context is the name of the cluster's context in a kubeconfig.
func (c Cluster) Context() string { return "coracle-" + c.Dir.Name() }

// Command spells a command line that acts on this cluster.
func (c Cluster) Command(words string) string {
	if c.Dir.Name() == spec.DefaultName {
		return "coracle " + words
	}
	return fmt.Sprintf("coracle %s --name %s", words, c.Dir.Name())
}

// Running says whether the cluster's supervisor is alive.
func (c Cluster) Running() (bool, error) {
	_, claimed, err := filelock.Claimant(c.Dir.Claim())
	return claimed, err
}

// look asks the supervisor what it sees, and gives nil if there is none. It waits out
// one that holds the claim but does not answer, since that is starting or ending.
func (c Cluster) look(ctx context.Context, patience time.Duration) (*control.State, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		if running, err := c.Running(); err != nil || !running {
			return nil, err
		}
		state, err := control.Ask(ctx, c.Dir, control.Request{Action: control.Look})
		if err == nil {
			return &state, nil
		} else if errors.Is(err, fs.ErrPermission) {
			return nil, err
		}
		select {
		case <-ctx.Done():
			return nil, fmt.Errorf("the supervisor of cluster %q does not answer: %w", c.Dir.Name(), err)
		case <-time.After(20 * time.Millisecond):
		}
	}
}

// Load reads the cluster's description, and says what there is instead if it does not exist.
func (c Cluster) Load() (*spec.Cluster, error) {
	described, err := c.Dir.Load()
	if !errors.Is(err, fs.ErrNotExist) {
		return described, err
	}
	if joined, err := c.Dir.Home().Machine(c.Dir.Name()).LoadMachine(); err == nil {
		return nil, fmt.Errorf("this machine is only a node, %s, of cluster %q; run this command on one of its servers", joined.Node.Name, c.Dir.Name())
	}
	if others, _ := Names(c.Dir.Home()); len(others) > 0 {
		return nil, fmt.Errorf("there is no cluster %q, only %s; choose with --name, or create it with: %s",
			c.Dir.Name(), strings.Join(others, ", "), c.Command("up"))
	}
	return nil, fmt.Errorf("there is no cluster %q; create it with: %s", c.Dir.Name(), c.Command("up"))
}

// LoadRunning is Load for a cluster that has to be running.
func (c Cluster) LoadRunning() (*spec.Cluster, error) {
	described, err := c.Load()
	if err != nil {
		return nil, err
	}
	if running, err := c.Running(); err != nil {
		return nil, err
	} else if !running {
		return nil, fmt.Errorf("cluster %q is stopped; start it with: %s", c.Dir.Name(), c.StartCommand())
	}
	return described, nil
}

// Names lists the clusters of a home.
func Names(home spec.Home) ([]string, error) {
	entries, err := os.ReadDir(home.Clusters())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var names []string
	for _, entry := range entries {
		if _, err := home.Cluster(entry.Name()).Load(); entry.IsDir() && !errors.Is(err, fs.ErrNotExist) {
			names = append(names, entry.Name())
		}
	}
	return names, nil
}

// lock keeps other commands from changing the cluster until the result is closed.
func (c Cluster) lock(ctx context.Context) (*os.File, error) {
	path := c.Dir.Home().Lock(c.Dir.Name())
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, fmt.Errorf("use %s for Coracle's state: %w; set CORACLE_HOME to a directory that you can write to", filepath.Dir(filepath.Dir(path)), err)
	}
	return filelock.Wait(ctx, path, func() { c.Progress.Note("Waiting for another command on cluster %q to finish", c.Dir.Name()) })
}

// client talks to the API as its administrator.
func (c Cluster) client(described *spec.Cluster) (kubernetes.Interface, error) {
	admin, err := c.admin(described)
	if err != nil {
		return nil, err
	}
	return kubernetes.NewForConfig(&rest.Config{
		Host:               admin.Server,
		TLSClientConfig:    rest.TLSClientConfig{CAData: admin.CA, CertData: admin.Cert, KeyData: admin.Key},
		ContentConfig:      rest.ContentConfig{ContentType: runtime.ContentTypeProtobuf},
		Proxy:              http.ProxyURL(nil),
		QPS:                -1,
		DisableCompression: true,
	})
}
