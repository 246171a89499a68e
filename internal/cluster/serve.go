package cluster

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/coracle/coracle/internal/cluster/server"
)

// OpenServer makes this name a server's, for real machines.
func (c Cluster) OpenServer(ctx context.Context, options server.Options) (*server.Server, error) {
	lock, err := c.lock(ctx)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	return server.Open(ctx, c.Dir, options)
}

// Restore is server.Restore, with other commands kept out.
func (c Cluster) Restore(ctx context.Context, path string) (aside string, err error) {
	lock, err := c.lock(ctx)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	return server.Restore(ctx, c.Dir, path)
}

// Admin reaches the server that runs under this name.
func (c Cluster) Admin() (server.Admin, error) {
	switch described, err := c.Dir.Load(); {
	case err == nil && described.Server == nil:
		return server.Admin{}, fmt.Errorf("%q is a local cluster, and this command is for one that `coracle server` runs", c.Dir.Name())
	case errors.Is(err, fs.ErrNotExist):
		return server.Admin{}, fmt.Errorf("there is no server %q in %s; run this on a server's machine, with its user, CORACLE_HOME and --name", c.Dir.Name(), c.Dir.Home())
	}
	if _, err := c.LoadRunning(); err != nil {
		return server.Admin{}, err
	}
	return server.Connect(c.Dir)
}

// IsServer says whether the cluster is one that `coracle server` runs.
func (c Cluster) IsServer() bool {
	described, err := c.Dir.Load()
	return err == nil && described.Server != nil
}

// StartCommand spells the command that starts the cluster.
func (c Cluster) StartCommand() string {
	if c.IsServer() {
		return c.Command("server") + " [its usual flags]"
	}
	return c.Command("up")
}

// checkLocal refuses a server's cluster, for a command that would treat it as a local one.
func (c Cluster) checkLocal() error {
	if !c.IsServer() {
		return nil
	}
	return fmt.Errorf("cluster %q is run by `%s`, and its nodes are machines that run `coracle join`; for a local cluster, use another --name",
		c.Dir.Name(), c.Command("server"))
}

// checkDeletable keeps a slip from erasing a cluster that machines depend on.
func (c Cluster) checkDeletable() error {
	described, err := c.Dir.Load()
	// Without a description, what tells a local cluster is its own copy of the program.
	if _, copyErr := os.Stat(c.Dir.Program()); err == nil && described.Server == nil || err != nil && copyErr == nil {
		return nil
	}
	if running, _ := c.Running(); running { // stopping it will report the error
		return fmt.Errorf("the server of cluster %q is running; take a backup if you want one, and stop it first with: %s", c.Dir.Name(), c.Command("down"))
	}
	if err == nil && len(described.Server.Etcd) > 0 {
		c.Progress.Note("The objects stay in the external etcd; only this server's own files are removed")
	}
	return nil
}
