package owned

import (
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/client-go/tools/cache"

	"github.com/coracle/coracle/internal/controller"
)

const (
	// recheck is the fallback while a cache is behind. The awaited event queues
	// the owner sooner, unless a relist swallowed it.
	recheck = time.Second
	// doubtLasts is how long a write with an unknown outcome is given to show up in the cache.
	doubtLasts = 3 * time.Second
	// A sync reads all of an owner's children. One with more than largeFamily rests for restPerChild
	// each between syncs, or a stream of pod events would keep a whole core busy with it.
	largeFamily  = 1000
	restPerChild = 5 * time.Microsecond
)

// holds keeps owners from being synced: mostly for writes that a cache does not show yet.
type holds struct {
	mu      sync.Mutex
	byOwner map[controller.Key]hold
}

type hold struct {
	// writes has a test for each write, which passes once the cache shows it.
	writes []func() (seen bool)
	until  time.Time
	// restUntil holds the owner only while it has the generation restingAt.
	restUntil time.Time
	restingAt int64
}

func (h *holds) change(owner metav1.Object, change func(*hold)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.byOwner == nil {
		h.byOwner = map[controller.Key]hold{}
	}
	held := h.byOwner[controller.KeyOf(owner)]
	change(&held)
	h.byOwner[controller.KeyOf(owner)] = held
}

func (h *holds) await(owner metav1.Object, seen func() bool) {
	h.change(owner, func(held *hold) { held.writes = append(held.writes, seen) })
}

func (h *holds) pause(owner metav1.Object, d time.Duration) {
	h.change(owner, func(held *hold) {
		if until := time.Now().Add(d); until.After(held.until) {
			held.until = until
		}
	})
}

func (h *holds) rest(owner metav1.Object, d time.Duration) {
	h.change(owner, func(held *hold) { held.restUntil, held.restingAt = time.Now().Add(d), owner.GetGeneration() })
}

// check returns when to look again at an owner that is held, and zero for one that is not.
func (h *holds) check(owner controller.Key, generation int64) time.Time {
	h.mu.Lock()
	defer h.mu.Unlock()
	held, now := h.byOwner[owner], time.Now()
	if now.Before(held.until) {
		return held.until
	}
	if now.Before(held.restUntil) && generation == held.restingAt {
		return held.restUntil
	}
	if held.writes = slices.DeleteFunc(held.writes, func(seen func() bool) bool { return seen() }); len(held.writes) > 0 {
		h.byOwner[owner] = held
		return now.Add(recheck)
	}
	delete(h.byOwner, owner)
	return time.Time{}
}

// noteWrite holds the owner back until the informer has reached the written object's version.
func (h *holds) noteWrite(owner metav1.Object, informer cache.SharedIndexInformer, written metav1.Object, err error) {
	if err != nil {
		h.noteFailure(owner, err)
		return
	}
	version := written.GetResourceVersion()
	h.await(owner, func() bool {
		order, err := resourceversion.CompareResourceVersion(informer.GetStore().LastStoreSyncResourceVersion(), version)
		return err == nil && order >= 0
	})
}

// noteDelete holds the owner back until the informer shows the object as gone or going.
func (h *holds) noteDelete(owner metav1.Object, informer cache.SharedIndexInformer, deleted metav1.Object) {
	key, uid := controller.KeyOf(deleted), deleted.GetUID()
	h.await(owner, func() bool {
		cur, found := Cached[metav1.Object](informer, key)
		return !found || cur.GetUID() != uid || cur.GetDeletionTimestamp() != nil
	})
}

// noteFailure holds the owner back for a while if the failed write may have been stored all the same.
func (h *holds) noteFailure(owner metav1.Object, err error) {
	var refusal apierrors.APIStatus
	if errors.As(err, &refusal) && refusal.Status().Code < http.StatusInternalServerError {
		return
	}
	h.pause(owner, doubtLasts)
}
