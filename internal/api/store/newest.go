package store

import (
	"context"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/storage"
)

// Newest holds the highest version that this server has written or fetched of any object of a resource.
func (s *Store) Newest(resource schema.GroupResource) *atomic.Uint64 {
	newest, _ := s.newest.LoadOrStore(resource, new(atomic.Uint64))
	return newest.(*atomic.Uint64)
}

// noting keeps Newest current.
type noting struct {
	storage.Interface
	newest *atomic.Uint64
}

func (n noting) Create(ctx context.Context, key string, obj, out runtime.Object, ttl uint64) error {
	return n.note(out, n.Interface.Create(ctx, key, obj, out, ttl))
}

func (n noting) GuaranteedUpdate(ctx context.Context, key string, out runtime.Object, mayCreate bool,
	preconditions *storage.Preconditions, update storage.UpdateFunc, cached runtime.Object,
) error {
	return n.note(out, n.Interface.GuaranteedUpdate(ctx, key, out, mayCreate, preconditions, update, cached))
}

func (n noting) Delete(ctx context.Context, key string, out runtime.Object, preconditions *storage.Preconditions,
	validate storage.ValidateObjectFunc, cached runtime.Object, opts storage.DeleteOptions,
) error {
	return n.note(out, n.Interface.Delete(ctx, key, out, preconditions, validate, cached, opts))
}

// Get counts too, since a reader can see a write before its writer has the answer.
func (n noting) Get(ctx context.Context, key string, opts storage.GetOptions, out runtime.Object) error {
	return n.note(out, n.Interface.Get(ctx, key, opts, out))
}

func (n noting) note(out runtime.Object, err error) error {
	if err != nil || out == nil {
		return err
	}
	version, _ := versioner.ObjectResourceVersion(out) // 0 if it has none
	for known := n.newest.Load(); known < version && !n.newest.CompareAndSwap(known, version); {
		known = n.newest.Load()
	}
	return nil
}
