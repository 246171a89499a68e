package controller

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/coracle/coracle/internal/timing"
)

// Key names the object to look at.
type Key = cache.ObjectName

// KeyOf returns an object's key.
func KeyOf(obj metav1.Object) Key { return cache.MetaObjectToName(obj) }

// Sync brings one object closer to its spec. An error is retried with
// back-off. A wakeAt that is not zero asks for another call then, however
// long that back-off has grown. While it is far off, calls come once a minute.
type Sync func(ctx context.Context, key Key) (wakeAt time.Time, err error)

// ErrPutOff is for a Sync that has tried nothing, and wants its next call at wakeAt. The back-off stays as it is.
var ErrPutOff = errors.New("put off")

// Loop calls a Sync for each queued key, never twice at once for one key.
type Loop struct {
	name    string
	workers int
	sync    Sync
	queue   workqueue.TypedRateLimitingInterface[Key]
	synced  []cache.DoneChecker
	order   order
	err     error
}

// NewLoop makes a loop. Register its informers with Watch or Await before Run.
func NewLoop(name string, workers int, sync Sync) *Loop {
	backOff := workqueue.NewTypedItemExponentialFailureRateLimiter[Key](5*time.Millisecond, 1000*time.Second)
	return &Loop{name: name, workers: workers, sync: sync, queue: workqueue.NewTypedRateLimitingQueue(backOff)}
}

// Add queues a key.
func (l *Loop) Add(key Key) { l.queue.Add(key) }

// AddAfter queues a key later.
func (l *Loop) AddAfter(key Key, delay time.Duration) { l.queue.AddAfter(key, delay) }

// Await holds the loop back until the informer has its first list.
func (l *Loop) Await(informer cache.SharedInformer) {
	l.synced = append(l.synced, informer.HasSyncedChecker())
	l.order.add(informer, false)
}

// Watch calls changed for each change that the informer sees, and holds the
// loop back until changed has seen the first list. For a new object old is
// nil; for a deleted one cur is.
func Watch[T metav1.Object](l *Loop, informer cache.SharedInformer, changed func(old, cur T)) {
	if own := l.order.add(informer, true); own != nil {
		handle := changed
		changed = func(old, cur T) { l.order.inTurn(own, latest(old, cur), func() { handle(old, cur) }) }
	}
	registration, err := informer.AddEventHandler(Changes(changed))
	if err != nil {
		l.err = errors.Join(l.err, err)
		return
	}
	l.synced = append(l.synced, registration.HasSyncedChecker())
}

// latest is the object that has a change's version. A deleted one has that of its deletion.
func latest[T metav1.Object](old, cur T) T {
	var none T
	if any(cur) == any(none) {
		return old
	}
	return cur
}

// Changes adapts a function of the kind that Watch takes to an informer.
func Changes[T metav1.Object](changed func(old, cur T)) cache.ResourceEventHandler {
	var none T
	return cache.ResourceEventHandlerFuncs{
		AddFunc:    func(cur any) { changed(none, cur.(T)) },
		UpdateFunc: func(old, cur any) { changed(old.(T), cur.(T)) },
		DeleteFunc: func(old any) {
			if missed, ok := old.(cache.DeletedFinalStateUnknown); ok {
				old = missed.Obj
			}
			changed(old.(T), none)
		},
	}
}

// IgnoreNotFound drops the error that an object is already gone.
func IgnoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// WatchKeys queues the key of each object that changes.
func WatchKeys(l *Loop, informer cache.SharedInformer) {
	Watch(l, informer, func(old, cur metav1.Object) { l.Add(KeyOf(latest(old, cur))) })
}

// Run works through the queue until ctx ends.
func (l *Loop) Run(ctx context.Context) error {
	var workers sync.WaitGroup
	defer workers.Wait()
	defer l.queue.ShutDown()
	if l.err != nil {
		return fmt.Errorf("start the %s controller: %w", l.name, l.err)
	}
	if !cache.WaitFor(ctx, "", l.synced...) {
		return nil
	}
	l.order.begin(ctx.Done())
	defer context.AfterFunc(ctx, l.queue.ShutDown)()
	// A worker lasts for one key, so an idle controller holds no stacks.
	busy := make(chan struct{}, l.workers)
	for {
		busy <- struct{}{}
		key, stopped := l.queue.Get()
		if stopped || ctx.Err() != nil {
			return nil
		}
		workers.Go(func() {
			l.work(ctx, key)
			<-busy
		})
	}
}

func (l *Loop) work(ctx context.Context, key Key) {
	defer l.queue.Done(key)
	wakeAt, err := l.sync(ctx, key)
	if ctx.Err() != nil {
		return
	}
	if errors.Is(err, ErrPutOff) {
		l.queue.AddAfter(key, timing.Nap(wakeAt))
		return
	}
	if err != nil {
		// A time that has passed would undo the back-off.
		if wait := timing.Nap(wakeAt); wait > 0 {
			l.queue.AddAfter(key, wait)
		}
		// A conflict only means that the cache was behind.
		if !apierrors.IsConflict(err) {
			klog.FromContext(ctx).Error(err, "Will retry", "controller", l.name, "key", key)
		}
		l.queue.AddRateLimited(key)
		return
	}
	l.queue.Forget(key)
	if !wakeAt.IsZero() {
		l.queue.AddAfter(key, timing.Nap(wakeAt))
	}
}
