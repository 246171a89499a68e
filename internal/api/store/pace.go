package store

import (
	"context"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/features"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/cacher"
	"k8s.io/apiserver/pkg/util/feature"
	"k8s.io/klog/v2"
)

// stride is how many writes lie between two looks at the cache.
const stride = 64

// SetGates fits the library to a busy server. The gates are the whole process's,
// so the program calls this and coracletest, a guest in another's process, does not.
func SetGates() {
	if err := feature.DefaultMutableFeatureGate.SetFromMap(map[string]bool{
		// With a goroutine for each event, ten at a time, the events wait behind every request.
		string(features.ConcurrentWatchObjectDecode): false,
		// A list that finds the cache three seconds behind is told to retry. Reading all of etcd for it would add to the lag.
		string(features.ConsistentListFromCacheSkipTimeoutFallback): true,
		// A snapshot of the cache for each change is a quarter of a busy cache's memory. Without, a list's later pages come from etcd.
		string(features.ListFromCacheSnapshot): false,
		// This decodes all of etcd every five minutes, and its only remedy for a cache that differs is to stop using those snapshots.
		string(features.DetectCacheInconsistency): false,
	}); err != nil {
		klog.ErrorS(err, "The watch caches may lag under load")
	}
}

// paced keeps writers from outrunning the watch cache, which is fed by one goroutine and they by hundreds.
// A cache that lags holds up every list and watch, and makes each update read etcd.
type paced struct {
	storage.Interface
	cache     *cacher.Cacher
	newObject func() runtime.Object

	// mu is held while the cache catches up, and so holds back the answer to every write.
	mu     sync.Mutex
	writes int
	// mark is the version of the write at the last look.
	mark string
}

func (p *paced) Create(ctx context.Context, key string, obj, out runtime.Object, ttl uint64) error {
	err := p.Interface.Create(ctx, key, obj, out, ttl)
	if err == nil {
		p.wrote(ctx, key, out)
	}
	return err
}

func (p *paced) GuaranteedUpdate(ctx context.Context, key string, out runtime.Object, mayCreate bool,
	preconditions *storage.Preconditions, update storage.UpdateFunc, cached runtime.Object,
) error {
	err := p.Interface.GuaranteedUpdate(ctx, key, out, mayCreate, preconditions, update, cached)
	if err == nil {
		p.wrote(ctx, key, out)
	}
	return err
}

func (p *paced) wrote(ctx context.Context, key string, out runtime.Object) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.writes++
	if written, ok := out.(metav1.Object); ok && p.writes%stride == 0 {
		if p.mark != "" && p.cache.Ready() {
			_ = p.cache.Get(ctx, key, storage.GetOptions{ResourceVersion: p.mark}, p.newObject()) // only the wait matters, and it is bounded
		}
		p.mark = written.GetResourceVersion()
	}
}
