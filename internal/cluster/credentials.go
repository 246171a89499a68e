package cluster

import (
	"errors"
	"os"
	"slices"
	"time"

	"github.com/coracle/coracle/internal/cluster/kubeconfig"
	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/pki"
)

func (c Cluster) admin(described *spec.Cluster) (kubeconfig.Entry, error) {
	secrets, err := c.Dir.Secrets()
	if err != nil {
		return kubeconfig.Entry{}, err
	}
	pair, err := secrets.Cluster.Issue(pki.Administrator())
	return kubeconfig.Entry{Name: c.Context(), Server: described.URL(), CA: secrets.Cluster.PEM.Cert, Cert: pair.Cert, Key: pair.Key}, err
}

// publish writes fresh credentials to the cluster's own kubeconfig and to the user's.
func (c Cluster) publish(described *spec.Cluster) error {
	admin, err := c.admin(described)
	if err != nil {
		return err
	}
	if kubeconfig.Add(c.Dir.Kubeconfig(), admin) != nil {
		// This file holds nothing that cannot be made again.
		if err := os.RemoveAll(c.Dir.Kubeconfig()); err != nil {
			return err
		}
		if err := kubeconfig.Add(c.Dir.Kubeconfig(), admin); err != nil {
			return err
		}
	}
	if len(c.UserKubeconfigs) == 0 {
		return nil
	}
	path := kubeconfig.Target(c.UserKubeconfigs)
	if !slices.Contains(described.Kubeconfigs, path) {
		described.Kubeconfigs = append(described.Kubeconfigs, path)
		if err := c.Dir.Save(described); err != nil {
			return err
		}
	}
	if old, found := kubeconfig.Find(path, c.Context()); found && !pki.SameKey(old.CA, admin.CA) {
		c.Progress.Warn("context %s belonged to another cluster of this name, at %s; `up` with that one's CORACLE_HOME gives it back", c.Context(), old.Server)
	}
	if err := kubeconfig.Add(path, admin); err != nil {
		c.Progress.Warn("your kubeconfig is unchanged, so kubectl does not point at this cluster: %v\nUse it with: export KUBECONFIG=\"$(%s)\"",
			err, c.Command("kubeconfig"))
		return nil
	}
	c.Progress.Step("Context %s is current in %s", c.Context(), path)
	return nil
}

// RenewKubeconfigs replaces the administrator's certificate, in every file that
// still has this cluster's context, once the one in its own kubeconfig is due.
func (c Cluster) RenewKubeconfigs(now time.Time) error {
	own, found := kubeconfig.Find(c.Dir.Kubeconfig(), c.Context())
	if cert, err := (pki.Pair{Cert: own.Cert, Key: own.Key}).TLS(); !found || err == nil && !pki.Due(cert.Leaf, now) {
		return nil
	}
	described, err := c.Dir.Load()
	if err != nil {
		return err
	}
	admin, err := c.admin(described)
	if err != nil {
		return err
	}
	for _, path := range described.Kubeconfigs {
		if old, found := kubeconfig.Find(path, c.Context()); found && pki.SameKey(old.CA, admin.CA) {
			err = errors.Join(err, kubeconfig.Renew(path, admin))
		}
	}
	return errors.Join(err, kubeconfig.Renew(c.Dir.Kubeconfig(), admin))
}

// withdraw takes the context out of every file that may have it, unless a cluster of this name in another home has taken it over.
func (c Cluster) withdraw() {
	kubeconfig.Unlink(c.Dir.Kubeconfig())
	paths := slices.Clone(c.UserKubeconfigs)
	if described, err := c.Dir.Load(); err == nil {
		paths = append(paths, described.Kubeconfigs...)
	}
	slices.Sort(paths)
	secrets, unknown := c.Dir.Secrets()
	for _, path := range slices.Compact(paths) {
		if old, found := kubeconfig.Find(path, c.Context()); found && unknown == nil && len(old.CA) > 0 && !pki.SameKey(old.CA, secrets.Cluster.PEM.Cert) {
			continue
		}
		if err := kubeconfig.Remove(path, c.Context()); err != nil {
			c.Progress.Warn("could not take context %s out of a kubeconfig: %v", c.Context(), err)
		}
	}
}
