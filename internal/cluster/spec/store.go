package spec

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/coracle/coracle/internal/atomicfile"
	"github.com/coracle/coracle/internal/pki"
	"github.com/coracle/coracle/internal/stateformat"
)

var errMissing = errors.New("it is missing")

func (d Dir) secretsFile() string { return d.join("secrets.json") }

// Load reads the cluster's description. The error is fs.ErrNotExist if there is no such cluster.
func (d Dir) Load() (*Cluster, error) {
	var c Cluster
	err := d.read(d.Description(), &c)
	switch {
	case c.Format > Format:
		return nil, stateformat.Newer(fmt.Sprintf("cluster %q", d.Name()), c.Format, Format)
	case errors.Is(err, fs.ErrNotExist) && (exists(d.Etcd()) || exists(d.EtcdFormat())):
		return nil, d.damaged(d.Description(), errMissing)
	case err != nil:
		return nil, err
	case !c.whole():
		return nil, d.damaged(d.Description(), errors.New("it does not describe a cluster"))
	}
	return &c, nil
}

// whole says whether c has what every cluster has, and only names that are safe in a path.
func (c *Cluster) whole() bool {
	misnamed := func(node Node) bool {
		return node.Name == "" || !filepath.IsLocal(node.Name) || node.Name != filepath.Base(node.Name)
	}
	return c.Format >= 1 && c.API.IsValid() && (c.Network.Nodes.IsValid() || c.Server != nil) && c.Network.Pods.IsValid() && c.Network.Services.IsValid() &&
		!slices.ContainsFunc(c.Nodes, misnamed)
}

// WasKilled says whether a cluster that does not run ended without clearing up.
func (d Dir) WasKilled() bool { return exists(d.Run()) }

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// Save stores the cluster's description. A cluster exists once it has one.
func (d Dir) Save(c *Cluster) error { return write(d.Description(), c) }

// Secrets reads the cluster's keys.
func (d Dir) Secrets() (*pki.Secrets, error) {
	var s pki.Secrets
	if err := d.read(d.secretsFile(), &s); errors.Is(err, fs.ErrNotExist) && exists(d.Description()) {
		return nil, d.damaged(d.secretsFile(), errMissing)
	} else if err != nil {
		return nil, err
	}
	return &s, nil
}

// SaveSecrets stores the cluster's keys.
func (d Dir) SaveSecrets(s *pki.Secrets) error { return write(d.secretsFile(), s) }

func (d Dir) read(path string, into any) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return fmt.Errorf("read cluster %q: %w", d.Name(), err)
	}
	if err := json.Unmarshal(data, into); err != nil {
		return d.damaged(path, err)
	}
	return nil
}

func (d Dir) damaged(path string, cause error) error {
	if path == d.Description() && !exists(d.secretsFile()) { // a server keeps its keys in etcd
		return fmt.Errorf("%s is damaged: %w; a server makes it again from etcd, so remove what is left of it and run: coracle server --name %s [its usual flags]",
			path, cause, d.Name())
	}
	return fmt.Errorf("%s is damaged: %w; restore it from a backup, or start afresh with: coracle delete --name %s", path, cause, d.Name())
}

func write(path string, value any) error {
	data, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	data = append(data, '\n')
	if stored, err := os.ReadFile(path); err == nil && bytes.Equal(stored, data) {
		return nil
	}
	return atomicfile.Write(path, data, 0o600)
}
