package cluster

import (
	"time"

	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/diskroom"
)

// checkState finds what would otherwise show only in a part's log, or in a pod that does not start.
// The control plane examines the objects.
func (c Cluster) checkState(described *spec.Cluster) error {
	if _, err := c.Dir.Secrets(); err != nil {
		return err
	}
	if !described.SimulatedOnly {
		if err := checkImages(c.Dir.Home()); err != nil {
			return err
		}
	}
	return diskroom.Check(string(c.Dir))
}

// renewAuthorities is for a stopped cluster, since its parts read them only as they start.
func (c Cluster) renewAuthorities() error {
	secrets, err := c.Dir.Secrets()
	if err != nil {
		return err
	}
	if renewed, err := secrets.Renew(time.Now()); err != nil || !renewed {
		return err
	}
	c.Progress.Note("Renewing the cluster's certificate authorities; they keep their keys")
	return c.Dir.SaveSecrets(secrets)
}
