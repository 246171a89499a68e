package controller

import (
	"errors"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
)

// Index finds an informer's objects by a value, without a scan.
type Index[T any] struct {
	indexer cache.Indexer
	name    string
}

// NewIndex indexes an informer's objects by their values, and holds the loop
// back until the informer has its first list. Those who give the same name share one index.
func NewIndex[T any](l *Loop, informer cache.SharedIndexInformer, name string, values func(T) []string) Index[T] {
	l.Await(informer)
	if _, exists := informer.GetIndexer().GetIndexers()[name]; !exists {
		index := func(obj any) ([]string, error) { return values(obj.(T)), nil }
		l.err = errors.Join(l.err, informer.AddIndexers(cache.Indexers{name: index}))
	}
	return Index[T]{indexer: informer.GetIndexer(), name: name}
}

// Get returns the objects that have the value, in no order.
func (x Index[T]) Get(value string) []T {
	// The only error is a missing index, and then the loop does not run.
	found, _ := x.indexer.ByIndex(x.name, value)
	objects := make([]T, len(found))
	for i, obj := range found {
		objects[i] = obj.(T)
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
