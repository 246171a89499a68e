package store

import (
	"errors"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apiserver/pkg/storage/etcd3"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/coracle/coracle/internal/timescale"
)

const (
	// revisionsKept is how much history a store opens with.
	revisionsKept = 1000
	// shortestHistory leaves a client time to page through a list.
	shortestHistory = 10 * time.Second
)

// ScaleHistory shortens the five minutes for which old revisions are kept. Call it before any resource is stored.
func (s *Store) ScaleHistory(scale timescale.Scale) {
	if scale > 1 {
		s.compactor.Stop()
		s.compactor = etcd3.NewCompactor(s.client.Client, max(scale.Of(storagebackend.DefaultCompactInterval), shortestHistory), clock.RealClock{}, nil)
	}
}

// dropOldHistory compacts a store as it opens. The library first does so after
// ten minutes, which a cluster that is only ever used briefly never reaches.
func dropOldHistory(client *clientv3.Client, revision int64) {
	if revision <= revisionsKept {
		return
	}
	ctx := client.Ctx()
	if _, err := client.Compact(ctx, revision-revisionsKept); err != nil && !errors.Is(err, rpctypes.ErrCompacted) && ctx.Err() == nil {
		klog.ErrorS(err, "Could not compact the object store")
	}
}
