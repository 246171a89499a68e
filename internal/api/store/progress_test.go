package store

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/storage"

	"github.com/coracle/coracle/internal/testenv"
)

func TestCacheCatchesUpThoughAnotherFilledAfterAWrite(t *testing.T) {
	s, err := OpenEmbedded(t.Context(), t.TempDir()+"/etcd")
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	var last storage.Interface
	var written int64
	for _, resource := range []string{"firsts", "seconds"} {
		put, err := s.Etcd().Put(t.Context(), "/by/another/server", "")
		if err != nil {
			t.Fatal(err)
		}
		written = put.Header.Revision
		options := s.options(schema.GroupResource{Resource: resource}, testenv.Patience)
		options.StorageConfig.Codec = unstructured.UnstructuredJSONScheme
		if last, _, err = options.Decorator(options.StorageConfig, options.ResourcePrefix, func(runtime.Object) (string, error) { return "", nil },
			func() runtime.Object { return &unstructured.Unstructured{} }, func() runtime.Object { return &unstructured.UnstructuredList{} },
			storage.DefaultClusterScopedAttr, nil, nil); err != nil {
			t.Fatal(err)
		}
	}
	if err := s.Level(t.Context()); err != nil {
		t.Fatal(err)
	}
	testenv.Eventually(t, "every cache has heard of the last write", func() error {
		for c := range s.caches() {
			if revision, err := c.LastSyncResourceVersion(); err != nil || int64(revision) < written {
				return fmt.Errorf("one is at %d of %d: %v, %v", revision, written, err, last.RequestWatchProgress(t.Context()))
			}
		}
		return nil
	})
}
