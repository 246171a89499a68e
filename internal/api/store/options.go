package store

import (
	"fmt"
	"path"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/storage/storagebackend"
)

const (
	keyPrefix    = "/registry"
	eventsPrefix = "/events"
)

// Typed stores the types of a scheme, as protobuf.
func (s *Store) Typed(scheme *runtime.Scheme, codecs serializer.CodecFactory) generic.RESTOptionsGetter {
	return typed{store: s, scheme: scheme, codecs: codecs}
}

type typed struct {
	store  *Store
	scheme *runtime.Scheme
	codecs serializer.CodecFactory
}

func (t typed) GetRESTOptions(resource schema.GroupResource, example runtime.Object) (generic.RESTOptions, error) {
	options := t.store.options(resource, 0)
	if example == nil {
		return options, nil // the library only wants the prefix
	}
	version, err := t.storedVersion(example)
	if err != nil {
		return options, fmt.Errorf("store %s: %w", resource, err)
	}
	protobuf, _ := runtime.SerializerInfoForMediaType(t.codecs.SupportedMediaTypes(), runtime.ContentTypeProtobuf)
	options.Decorator = t.store.followed(options.Decorator)
	options.StorageConfig.EncodeVersioner = version
	codec := t.codecs.CodecForVersions(protobuf.Serializer, protobuf.Serializer, version, runtime.InternalGroupVersioner)
	options.StorageConfig.Codec = reportingCodec{codec, resource, t.store.unreadable.report}
	return options, nil
}

// storedVersion is the version that has example's own type, or else the best of its group.
func (t typed) storedVersion(example runtime.Object) (schema.GroupVersion, error) {
	kinds, _, err := t.scheme.ObjectKinds(example)
	if err != nil {
		return schema.GroupVersion{}, err
	}
	for _, kind := range kinds {
		if kind.Version != runtime.APIVersionInternal {
			return kind.GroupVersion(), nil
		}
	}
	return t.scheme.PrioritizedVersionsForGroup(kinds[0].Group)[0], nil
}

// Custom stores custom resources, as JSON.
func (s *Store) Custom() generic.RESTOptionsGetter { return custom{s} }

type custom struct{ store *Store }

func (c custom) GetRESTOptions(resource schema.GroupResource, _ runtime.Object) (generic.RESTOptions, error) {
	// A custom resource's cache opens during the first request for it. The wait
	// is short because filling it may need a conversion webhook that is down.
	options := c.store.options(resource, time.Second)
	options.StorageConfig.Codec = unstructured.UnstructuredJSONScheme
	return options, nil
}

func (s *Store) options(resource schema.GroupResource, patience time.Duration) generic.RESTOptions {
	prefix := path.Join("/", resource.Group, resource.Resource)
	if resource == (schema.GroupResource{Group: "events.k8s.io", Resource: "events"}) {
		prefix = eventsPrefix // both groups serve the same objects
	}
	return generic.RESTOptions{
		StorageConfig:           storagebackend.NewDefaultConfig(keyPrefix, nil).ForResource(resource),
		Decorator:               s.decorator(patience),
		ResourcePrefix:          prefix,
		EnableGarbageCollection: true,
		// Writes that arrive together share one fsync.
		DeleteCollectionWorkers: 16,
	}
}
