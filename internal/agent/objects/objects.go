// Package objects keeps a node's copies of the objects that its pods refer to.
// Each is watched by name, for as long as some pod reads it, so a node never
// holds a Secret that it has no use for, and a change reaches a pod at once.
package objects

import (
	"context"
	"fmt"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
)

// syncTimeout bounds the wait for an object's first copy.
const syncTimeout = 10 * time.Second

// Cache is shared by the pods of a node.
type Cache struct {
	client kubernetes.Interface
	spawn  func(func(context.Context))

	mu      sync.Mutex
	watches map[key]*watch
}

type key struct {
	// kind is in lower case, as the kubelet's messages have it.
	kind string
	name cache.ObjectName
}

type watch struct {
	store   cache.Store
	synced  <-chan struct{}
	stop    chan struct{}
	readers map[*Reader]bool
}

// New makes a cache. spawn runs a watch on a goroutine that the caller owns.
func New(client kubernetes.Interface, spawn func(func(context.Context))) *Cache {
	return &Cache{client: client, spawn: spawn, watches: map[key]*watch{}}
}

// Reader is one pod's view. What it returns is shared and must not be changed.
type Reader struct {
	cache     *Cache
	namespace string
	changed   func()
	// keys is guarded by the cache's lock.
	keys []key
}

// Reader makes a view of a namespace. It calls changed, which must not block,
// whenever an object that it was asked for appears, changes or goes.
func (c *Cache) Reader(namespace string, changed func()) *Reader {
	return &Reader{cache: c, namespace: namespace, changed: changed}
}

// ConfigMap returns a ConfigMap, or an error that apierrors.IsNotFound knows.
func (r *Reader) ConfigMap(ctx context.Context, name string) (*v1.ConfigMap, error) {
	return get(ctx, r, key{"configmap", cache.NewObjectName(r.namespace, name)}, &v1.ConfigMap{})
}

// Secret is like ConfigMap.
func (r *Reader) Secret(ctx context.Context, name string) (*v1.Secret, error) {
	return get(ctx, r, key{"secret", cache.NewObjectName(r.namespace, name)}, &v1.Secret{})
}

// Claim is like ConfigMap.
func (r *Reader) Claim(ctx context.Context, name string) (*v1.PersistentVolumeClaim, error) {
	return get(ctx, r, key{"persistentvolumeclaim", cache.NewObjectName(r.namespace, name)}, &v1.PersistentVolumeClaim{})
}

// Volume is like ConfigMap.
func (r *Reader) Volume(ctx context.Context, name string) (*v1.PersistentVolume, error) {
	return get(ctx, r, key{"persistentvolume", cache.NewObjectName("", name)}, &v1.PersistentVolume{})
}

// Close ends the watches that no other pod needs.
func (r *Reader) Close() {
	r.cache.mu.Lock()
	defer r.cache.mu.Unlock()
	for _, k := range r.keys {
		w := r.cache.watches[k]
		if delete(w.readers, r); len(w.readers) == 0 {
			close(w.stop)
			delete(r.cache.watches, k)
		}
	}
	r.keys = nil
}

func get[T runtime.Object](ctx context.Context, r *Reader, k key, example T) (none T, err error) {
	w := r.subscribe(k, example)
	select {
	case <-w.synced:
	case <-ctx.Done():
		return none, ctx.Err()
	case <-time.After(syncTimeout):
		return none, fmt.Errorf("failed to sync %s cache: timed out waiting for the condition", k.kind)
	}
	object, found, err := w.store.GetByKey(k.name.String())
	if err != nil {
		return none, err
	}
	if !found {
		return none, apierrors.NewNotFound(v1.Resource(k.kind), k.name.Name)
	}
	return object.(T), nil
}

func (r *Reader) subscribe(k key, example runtime.Object) *watch {
	c := r.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	w := c.watches[k]
	if w == nil {
		w = c.start(k, example)
		c.watches[k] = w
	}
	if !w.readers[r] {
		w.readers[r], r.keys = true, append(r.keys, k)
	}
	return w
}

func (c *Cache) start(k key, example runtime.Object) *watch {
	w := &watch{stop: make(chan struct{}), readers: map[*Reader]bool{}}
	notify := func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		for reader := range w.readers {
			reader.changed()
		}
	}
	store, controller := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(c.client.CoreV1().RESTClient(), k.kind+"s", k.name.Namespace,
			fields.OneTermEqualSelector("metadata.name", k.name.Name)),
		ObjectType: example,
		Handler: cache.ResourceEventHandlerDetailedFuncs{
			AddFunc: func(_ any, inFirstList bool) {
				if !inFirstList {
					notify()
				}
			},
			UpdateFunc: func(_, _ any) { notify() },
			DeleteFunc: func(any) { notify() },
		},
	})
	w.store, w.synced = store, controller.HasSyncedChecker().Done()
	c.spawn(func(ctx context.Context) {
		ctx, cancel := context.WithCancel(ctx)
		var running sync.WaitGroup
		running.Go(func() { controller.RunWithContext(ctx) })
		select {
		case <-w.stop:
		case <-ctx.Done():
		}
		cancel()
		running.Wait()
	})
	return w
}
