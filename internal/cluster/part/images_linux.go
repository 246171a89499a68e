package part

import (
	"context"

	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/runtime/image"
	"github.com/coracle/coracle/internal/runtime/image/registry"
)

// serveImages pulls images for the cluster's nodes. It runs in the user's
// network, where localhost:5000 and the proxy variables mean what the user thinks.
func serveImages(ctx context.Context, dir spec.Dir) error {
	cluster, err := dir.Load()
	if err != nil {
		return err
	}
	store, err := image.Open(dir.Home().Images())
	if err != nil {
		return err
	}
	return pull(ctx, store, registry.Settings{Offline: cluster.Offline, Insecure: cluster.InsecureRegistries, Mirrors: cluster.RegistryMirrors}, dir.Run())
}

func pull(ctx context.Context, store *image.Store, settings registry.Settings, runDir string) error {
	puller := registry.Puller{Store: store, Settings: settings, Keychain: registry.Logins{}}
	return puller.Serve(ctx, runDir)
}
