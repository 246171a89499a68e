package store

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/apiserver/pkg/storage/storagebackend/factory"
	"k8s.io/client-go/tools/cache"
)

// Usage knows which built-in resources have held no object since the store
// opened. Most never do, and controllers that follow every kind can skip them.
type Usage struct {
	mu        sync.Mutex
	used      map[schema.GroupResource]*atomic.Bool
	listeners []func()
}

// Unused turns false before a resource's first object is stored.
func (u *Usage) Unused(resource schema.GroupResource) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	used := u.used[resource]
	return used != nil && !used.Load()
}

// OnFirstUse calls listener, which must not block, whenever Unused changes its answer.
func (u *Usage) OnFirstUse(listener func()) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.listeners = append(u.listeners, listener)
}

// followed makes a decorator's storage report to Usage.
func (s *Store) followed(open generic.StorageDecorator) generic.StorageDecorator {
	return func(config *storagebackend.ConfigForResource, prefix string, key func(runtime.Object) (string, error),
		newObject, newList func() runtime.Object, attrs storage.AttrFunc, triggers storage.IndexerFuncs, indexers *cache.Indexers,
	) (storage.Interface, factory.DestroyFunc, error) {
		inner, destroy, err := open(config, prefix, key, newObject, newList, attrs, triggers, indexers)
		if err == nil {
			inner, err = s.Usage.follow(s.client.KV, config.GroupResource, keyPrefix+prefix, inner)
		}
		return inner, destroy, err
	}
}

// follow wraps the storage of a resource whose keys start with prefix.
func (u *Usage) follow(etcd clientv3.KV, resource schema.GroupResource, prefix string, inner storage.Interface) (storage.Interface, error) {
	stored, err := etcd.Get(context.Background(), prefix+"/", clientv3.WithPrefix(), clientv3.WithCountOnly(), clientv3.WithSerializable())
	if err != nil || stored.Count > 0 {
		return inner, err
	}
	followed := &firstUse{Interface: inner, usage: u}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.used[resource] = &followed.used
	return followed, nil
}

type firstUse struct {
	storage.Interface
	usage *Usage
	used  atomic.Bool
}

func (f *firstUse) Create(ctx context.Context, key string, obj, out runtime.Object, ttl uint64) error {
	f.mark()
	return f.Interface.Create(ctx, key, obj, out, ttl)
}

func (f *firstUse) GuaranteedUpdate(ctx context.Context, key string, out runtime.Object, mayCreate bool,
	preconditions *storage.Preconditions, update storage.UpdateFunc, cached runtime.Object,
) error {
	if mayCreate {
		f.mark()
	}
	return f.Interface.GuaranteedUpdate(ctx, key, out, mayCreate, preconditions, update, cached)
}

func (f *firstUse) mark() {
	if f.used.Swap(true) {
		return
	}
	f.usage.mu.Lock()
	listeners := slices.Clone(f.usage.listeners)
	f.usage.mu.Unlock()
	for _, listener := range listeners {
		listener()
	}
}
