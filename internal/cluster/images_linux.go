package cluster

import (
	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/runtime/image"
)

func checkImages(home spec.Home) error {
	store, err := image.Open(home.Images())
	if err != nil {
		return err
	}
	return store.Check()
}
