package store

import (
	"context"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/storage"
)

type fixedLister struct {
	storage.Interface
	objects int64
	answer  error
}

func (l fixedLister) GetList(context.Context, string, storage.ListOptions, runtime.Object) error {
	return l.answer
}

func (l fixedLister) Stats(context.Context) (storage.Stats, error) {
	return storage.Stats{ObjectCount: l.objects}, nil
}

func TestOnlyASmallKindIsListedPastALaggingCache(t *testing.T) {
	lagging := fixedLister{answer: apierrors.NewTooManyRequests("the cache is behind", 1)}
	for _, c := range []struct {
		objects        int64
		filled, listed bool
	}{{mostReadPastCache, true, true}, {mostReadPastCache + 1, true, false}, {1, false, false}} {
		f := fallingBack{lagging, fixedLister{objects: c.objects}, func() bool { return c.filled }}
		if err := f.GetList(t.Context(), "/pods", storage.ListOptions{}, nil); (err == nil) != c.listed {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}
