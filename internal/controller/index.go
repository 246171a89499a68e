package controller

import (
	"errors"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
)

// Index finds an informer's objects by a value, without a scan.
type Index[T any] struct {
	informer cache.SharedIndexInformer
	name     string
}

// NewIndex indexes an informer's objects by their values, and holds the loop
// back until the informer has its first list. Those who give the same name share one index.
func NewIndex[T any](l *Loop, informer cache.SharedIndexInformer, name string, values func(T) []string) Index[T] {
	l.Await(informer)
	if _, exists := informer.GetIndexer().GetIndexers()[name]; !exists {
		index := func(obj any) ([]string, error) { return values(obj.(T)), nil }
		l.err = errors.Join(l.err, informer.AddIndexers(cache.Indexers{name: index}))
	}
	return Index[T]{informer: informer, name: name}
}

// Get returns the objects that have the value, in no order.
func (x Index[T]) Get(value string) []T { return ByIndex[T](x.informer, x.name, value) }

// ByIndex returns the cached objects filed under a value. It panics if the
// index was never added, since an empty answer would pass for "none exist".
func ByIndex[T any](informer cache.SharedIndexInformer, index, value string) []T {
	items, err := informer.GetIndexer().ByIndex(index, value)
	if err != nil {
		panic(err)
	}
	objects := make([]T, len(items))
	for i, item := range items {
		objects[i] = item.(T)
	}
	return objects
}

// PodsByNode finds the pods that are bound to a node.
func PodsByNode(l *Loop, env Env) Index[*corev1.Pod] {
	return NewIndex(l, env.Informers.Core().V1().Pods().Informer(), "node", func(pod *corev1.Pod) []string {
		if pod.Spec.NodeName == "" {
			return nil
		}
		return []string{pod.Spec.NodeName}
	})
}
