package cluster

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/coracle/coracle/internal/linux/rootless"
)

// Down stops every process of the cluster, and keeps its state.
func (c Cluster) Down(ctx context.Context) error {
	if _, err := os.Stat(string(c.Dir)); err != nil {
		_, err := c.Load()
		return err
	}
	lock, err := c.lock(ctx)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := c.stop(); err != nil {
		return err
	}
	c.Progress.Step("Cluster %q is stopped", c.Dir.Name())
	return nil
}

// Delete stops the cluster and removes its state and its context, however damaged they are.
func (c Cluster) Delete(ctx context.Context) error {
	lock, err := c.lock(ctx)
	if err != nil {
		return err
	}
	defer lock.Close()
	if _, err := os.Lstat(string(c.Dir)); errors.Is(err, fs.ErrNotExist) {
		c.Progress.Note("There is no cluster %q to delete", c.Dir.Name())
		return nil
	}
	if err := c.checkDeletable(); err != nil {
		return err
	}
	if err := c.stop(); err != nil {
		return err
	}
	if !c.IsServer() { // a server puts its context in no file of the user's
		c.withdraw()
	}
	if err := c.erase(); err != nil {
		return err
	}
	if err := tidyImages(c.Dir.Home()); err != nil {
		c.Progress.Warn("could not free the layers that its containers used: %v", err)
	}
	c.Progress.Step("Cluster %q is deleted", c.Dir.Name())
	return nil
}

// erase removes a stopped cluster's directory. Mounts in it, such as the user's
// shared folders, exist only in the nodes' namespaces, so it cannot reach into them.
func (c Cluster) erase() error {
	// The objects go first: if this is interrupted, what is left opens as an empty cluster or as none.
	for _, path := range []string{c.Dir.EtcdFormat(), c.Dir.Etcd(), c.Dir.Description(), string(c.Dir)} {
		if err := rootless.RemoveAll(path); err != nil {
			return fmt.Errorf("remove cluster %q: %w", c.Dir.Name(), err)
		}
	}
	return nil
}
