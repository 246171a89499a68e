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

// doubtLasts is how long a write with an unknown outcome is given to show up in the cache.
const doubtLasts = 3 * time.Second

// unseenWrites holds, for each owner, a test for each write that a cache may not show yet.
type unseenWrites struct {
	mu      sync.Mutex
	byOwner map[controller.Key][]func() (seen bool)
}

func (u *unseenWrites) add(owner controller.Key, seen func() bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.byOwner == nil {
		u.byOwner = map[controller.Key][]func() bool{}
	}
	u.byOwner[owner] = append(u.byOwner[owner], seen)
}

func (u *unseenWrites) remain(owner controller.Key) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	left := slices.DeleteFunc(u.byOwner[owner], func(seen func() bool) bool { return seen() })
	if len(left) == 0 {
		delete(u.byOwner, owner)
		return false
	}
	u.byOwner[owner] = left
	return true
}

// noteWrite holds the owner back until the informer has reached the written object's version.
func (u *unseenWrites) noteWrite(owner metav1.Object, informer cache.SharedIndexInformer, written metav1.Object, err error) {
	if err != nil {
		u.noteFailure(owner, err)
		return
	}
	version := written.GetResourceVersion()
	u.add(controller.KeyOf(owner), func() bool {
		order, err := resourceversion.CompareResourceVersion(informer.GetStore().LastStoreSyncResourceVersion(), version)
		return err == nil && order >= 0
	})
}

// noteDelete holds the owner back until the informer shows the object as gone or going.
func (u *unseenWrites) noteDelete(owner metav1.Object, informer cache.SharedIndexInformer, deleted metav1.Object) {
	key, uid := controller.KeyOf(deleted), deleted.GetUID()
	u.add(controller.KeyOf(owner), func() bool {
		cur, found := Cached[metav1.Object](informer, key)
		return !found || cur.GetUID() != uid || cur.GetDeletionTimestamp() != nil
	})
}

// noteFailure holds the owner back for a while if the failed write may have been stored all the same.
func (u *unseenWrites) noteFailure(owner metav1.Object, err error) {
	var refusal apierrors.APIStatus
	if errors.As(err, &refusal) && refusal.Status().Code < http.StatusInternalServerError {
		return
	}
	until := time.Now().Add(doubtLasts)
	u.add(controller.KeyOf(owner), func() bool { return !time.Now().Before(until) })
}
