package store

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/storage/etcd3"

	"github.com/coracle/coracle/internal/alike"
)

// sharingCodec has the pods that are decoded for the watch cache share memory.
// Those are the ones that are decoded into no object of the caller's.
type sharingCodec struct {
	runtime.Codec
	pods *alike.Pods
}

func (c sharingCodec) Decode(data []byte, defaults *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	obj, kind, err := c.Codec.Decode(data, defaults, into)
	if pod, ok := obj.(*corev1.Pod); ok && err == nil && into == nil {
		c.pods.Share(pod)
	}
	return obj, kind, err
}

// sharingDecoder does the same for lists, from which the cache is first filled.
type sharingDecoder struct {
	etcd3.Decoder
	pods *alike.Pods
}

func (d sharingDecoder) DecodeListItem(ctx context.Context, data []byte, revision uint64, newItem func() runtime.Object) (runtime.Object, error) {
	obj, err := d.Decoder.DecodeListItem(ctx, data, revision, newItem)
	if pod, ok := obj.(*corev1.Pod); ok && err == nil {
		d.pods.Share(pod)
	}
	return obj, err
}

// sharing gives a resource's codec and decoder, which share only if it is pods.
func sharing(codec runtime.Codec, model runtime.Object) (runtime.Codec, etcd3.Decoder) {
	decoder := etcd3.NewDefaultDecoder(codec, versioner)
	if _, isPod := model.(*corev1.Pod); !isPod {
		return codec, decoder
	}
	pods := alike.NewPods()
	return sharingCodec{codec, pods}, sharingDecoder{decoder, pods}
}
