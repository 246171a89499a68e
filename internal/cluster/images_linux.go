package cluster

import (
	"os"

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

// tidyImages frees what a deleted cluster held in the image store.
func tidyImages(home spec.Home) error {
	if _, err := os.Stat(home.Images()); err != nil {
		return nil
	}
	store, err := image.Open(home.Images())
	if err != nil {
		return err
	}
	return store.Tidy()
}
