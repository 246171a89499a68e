package store

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/storage"
)

// mostReadPastCache is how many objects of a kind are still cheap to read from etcd.
const mostReadPastCache = 2000

// fallingBack answers a list from etcd when the cache lags, as the library would without SetGates,
// but only for a kind that has few objects. A slow etcd then does not keep informers from starting.
type fallingBack struct {
	storage.Interface
	etcd   storage.Interface
	filled func() bool
}

func (f fallingBack) GetList(ctx context.Context, key string, opts storage.ListOptions, list runtime.Object) error {
	err := f.Interface.GetList(ctx, key, opts, list)
	if apierrors.IsTooManyRequests(err) && f.filled() {
		if stats, statsErr := f.etcd.Stats(ctx); statsErr == nil && stats.ObjectCount <= mostReadPastCache {
			return f.etcd.GetList(ctx, key, opts, list)
		}
	}
	return err
}
