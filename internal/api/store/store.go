// Package store keeps the API's objects in etcd, behind the API server
// library's watch cache.
package store

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/kubernetes"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/cacher"
	"k8s.io/apiserver/pkg/storage/etcd3"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/apiserver/pkg/storage/storagebackend/factory"
	"k8s.io/apiserver/pkg/storage/value/encrypt/identity"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"
)

var versioner storage.APIObjectVersioner

// Store is a connection to etcd. It asks only for a client, so an etcd in
// another process can stand where the embedded one does.
type Store struct {
	Usage Usage

	client    *kubernetes.Client
	compactor interface {
		etcd3.Compactor
		Stop()
	}
	stopped    <-chan struct{}
	stopEtcd   func()
	unreadable unreadable
	// link is nil for the embedded etcd.
	link *link
	// announced is the newest revision that the caches were asked to catch up with.
	announced atomic.Uint64
	// newest holds what Newest returns, by resource.
	newest sync.Map

	mu sync.Mutex
	// open holds each resource's cache, and the function that ends it.
	open map[*cacher.Cacher]func()
}

func newStore(client *clientv3.Client, stopped <-chan struct{}, stopEtcd func()) *Store {
	s := &Store{
		Usage:      Usage{used: map[schema.GroupResource]*atomic.Bool{}},
		client:     &kubernetes.Client{Client: client},
		compactor:  etcd3.NewCompactor(client, storagebackend.DefaultCompactInterval, clock.RealClock{}, nil),
		stopped:    stopped,
		stopEtcd:   stopEtcd,
		unreadable: newUnreadable(),
		open:       map[*cacher.Cacher]func(){},
	}
	s.client.Kubernetes = s.client
	return s
}

// Stopped is closed when etcd has ended, on request or not.
func (s *Store) Stopped() <-chan struct{} { return s.stopped }

// Check makes a read that only a working etcd can answer.
func (s *Store) Check(ctx context.Context) error {
	_, err := s.client.KV.Get(ctx, keyPrefix+"/health")
	return err
}

// WaitForCaches returns once every cache is full. Until then, the library
// tells those who list or watch to come back in a second.
func (s *Store) WaitForCaches(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.unreadable, cancel)()
	for c := range s.caches() {
		if err := c.Wait(ctx); err != nil {
			return fmt.Errorf("read the object store: %w", cmp.Or(context.Cause(s.unreadable), err))
		}
	}
	return nil
}

// Close ends every cache, and then etcd.
func (s *Store) Close() {
	for _, stop := range s.caches() {
		stop()
	}
	s.compactor.Stop()
	_ = s.client.Close() // an in-process client reports its own cancellation
	s.stopEtcd()
}

func (s *Store) caches() map[*cacher.Cacher]func() {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.open)
}

// decorator opens one resource's storage. It waits for the cache to fill, for
// at most patience.
func (s *Store) decorator(patience time.Duration) generic.StorageDecorator {
	return func(config *storagebackend.ConfigForResource, prefix string, key func(runtime.Object) (string, error),
		newObject, newList func() runtime.Object, attrs storage.AttrFunc, triggers storage.IndexerFuncs, indexers *cache.Indexers,
	) (storage.Interface, factory.DestroyFunc, error) {
		codec, decoder := sharing(config.Codec, newObject())
		direct, err := etcd3.New(s.client, s.compactor, codec, newObject, newList, keyPrefix, prefix, config.GroupResource,
			identity.NewEncryptCheckTransformer(), config.LeaseManagerConfig, decoder, versioner)
		if err != nil {
			return nil, nil, err
		}
		if prefix == eventsPrefix {
			// As upstream: there are many, and few watch them.
			return direct, sync.OnceFunc(direct.Close), nil
		}
		backing := prompt{Interface: direct, announced: &s.announced}
		c, err := cacher.NewCacherFromConfig(cacher.Config{
			Storage: backing, Versioner: versioner, GroupResource: config.GroupResource, Codec: config.Codec,
			EventsHistoryWindow: config.EventsHistoryWindow, ResourcePrefix: prefix, KeyFunc: key,
			NewFunc: newObject, NewListFunc: newList, GetAttrsFunc: attrs, IndexerFuncs: triggers, Indexers: indexers, Clock: sharedTicks{},
		})
		if err != nil {
			direct.Close()
			return nil, nil, err
		}
		delegator := cacher.NewCacheDelegator(c, backing)
		stop := s.track(c, delegator.Stop, c.Stop, direct.Close)
		if patience > 0 {
			ctx, cancel := context.WithTimeout(context.Background(), patience)
			defer cancel()
			_ = c.Wait(ctx) // a cache that is still filling asks its clients to retry
		}
		noted := noting{fallingBack{delegator, backing, c.Ready}, s.Newest(config.GroupResource)}
		return resuming{&paced{Interface: noted, cache: c, newObject: newObject}, newObject, newList}, stop, nil
	}
}

// track remembers a cache until the function that it returns has run the steps that end it.
func (s *Store) track(c *cacher.Cacher, steps ...func()) func() {
	stop := sync.OnceFunc(func() {
		for _, step := range steps {
			step()
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.open, c)
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open[c] = stop
	return stop
}

// prompt speeds up consistent reads. A cache asks for etcd's revision, and then
// waits to hear that it has seen everything up to it. The library asks etcd to
// say so only every 100 ms; prompt asks at once.
type prompt struct {
	storage.Interface
	announced *atomic.Uint64
}

func (p prompt) GetCurrentResourceVersion(ctx context.Context) (uint64, error) {
	revision, err := p.Interface.GetCurrentResourceVersion(ctx)
	if err == nil && p.announced.Swap(revision) != revision {
		// The caches share one watch stream, which is that of a context without metadata.
		_ = p.RequestWatchProgress(context.Background()) // the library's own request follows
	}
	return revision, err
}

// EnableResourceSizeEstimation declines to keep the size of every object. Only priority and fairness would ask for it.
func (prompt) EnableResourceSizeEstimation(storage.KeysFunc) error { return nil }
