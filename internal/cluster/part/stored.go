package part

import (
	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/pki"
)

// stored is what a part reads of its cluster as it starts.
type stored struct {
	cluster *spec.Cluster
	secrets *pki.Secrets
}

func load(dir spec.Dir) (s stored, err error) {
	if s.cluster, err = dir.Load(); err == nil {
		s.secrets, err = dir.Secrets()
	}
	return s, err
}
