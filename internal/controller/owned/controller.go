// Package owned is what the workload controllers share: finding and adopting an
// owner's objects, creating and deleting pods, and never deciding from a cache
// that has yet to show the controller's own writes.
package owned

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"

	"github.com/coracle/coracle/internal/controller"
	"github.com/coracle/coracle/internal/journal"
)

const workers = 5

// Config describes the controller of one kind of owner.
type Config[T Object] struct {
	// Component is upstream's name for the controller, which its events carry.
	Component string
	Kind      schema.GroupVersionKind
	Informer  cache.SharedIndexInformer
	Client    func(namespace string) StatusClient[T]
	// Selector picks the objects that an owner may hold. It is nil for a kind that neither adopts nor releases.
	Selector func(T) labels.Selector
	// Sync is called only when the caches show every write made for this owner. It must not change its argument.
	Sync func(ctx context.Context, owner T) (wakeAt time.Time, err error)
	// Forget, if set, is called in place of Sync for an owner that no longer exists.
	Forget func(key controller.Key)
}

// Controller syncs the owners of one kind.
type Controller[T Object] struct {
	*controller.Loop
	Events  record.EventRecorder
	Journal *journal.Journal

	config Config[T]
	holds  holds
	err    error
}

// NewController makes a controller that syncs an owner whenever it changes. Own adds its children.
func NewController[T Object](env controller.Env, config Config[T]) *Controller[T] {
	c := &Controller[T]{config: config, Events: env.Recorder(config.Component), Journal: env.Journal}
	c.Loop = controller.NewLoop(config.Component, workers, c.sync)
	c.index(config.Informer)
	controller.WatchKeys(c.Loop, config.Informer)
	return c
}

// Run syncs owners until ctx ends.
func (c *Controller[T]) Run(ctx context.Context) error {
	if c.err != nil {
		return c.err
	}
	return c.Loop.Run(ctx)
}

func (c *Controller[T]) sync(ctx context.Context, key controller.Key) (time.Time, error) {
	var generation int64
	if owner, found := c.Get(key); found {
		generation = owner.GetGeneration()
	}
	// The owner is read again afterwards, so that it too shows the writes that were awaited.
	if again := c.holds.check(key, generation); !again.IsZero() {
		return again, controller.ErrPutOff
	}
	if owner, found := c.Get(key); found {
		return c.config.Sync(ctx, owner)
	}
	if c.config.Forget != nil {
		c.config.Forget(key)
	}
	return time.Time{}, nil
}

// Get returns an owner from the cache.
func (c *Controller[T]) Get(key controller.Key) (T, bool) {
	return Cached[T](c.config.Informer, key)
}

// InNamespace returns a namespace's owners from the cache.
func (c *Controller[T]) InNamespace(namespace string) []T {
	return controller.ByIndex[T](c.config.Informer, cache.NamespaceIndex, namespace)
}

// Report writes an owner's status, unless updated is the same as was.
func (c *Controller[T]) Report(ctx context.Context, was, updated T) error {
	if equality.Semantic.DeepEqual(was, updated) {
		return nil
	}
	written, err := c.config.Client(was.GetNamespace()).UpdateStatus(ctx, updated, metav1.UpdateOptions{})
	c.holds.noteWrite(was, c.config.Informer, written, err)
	if apierrors.IsNotFound(err) {
		return c.deleted(was)
	}
	return err
}

// Rest puts off an owner's next sync, unless its spec changes meanwhile.
func (c *Controller[T]) Rest(owner T, d time.Duration) { c.holds.rest(owner, d) }

// deleted is the error for an owner whose deletion the cache has yet to show. As a conflict, it is retried quietly.
func (c *Controller[T]) deleted(owner T) error {
	return apierrors.NewConflict(schema.GroupResource{Resource: c.config.Kind.Kind}, owner.GetName(), errors.New("it has been deleted"))
}

// index lets the controller search an informer by owner. A failure is kept for Run.
func (c *Controller[T]) index(informer cache.SharedIndexInformer) {
	c.err = errors.Join(c.err, Index(informer))
}
