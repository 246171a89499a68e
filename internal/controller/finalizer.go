package controller

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// WithoutFinalizer takes a finalizer off obj, which must not be an informer's, and returns obj.
func WithoutFinalizer[T metav1.Object](obj T, finalizer string) T {
	obj.SetFinalizers(slices.DeleteFunc(obj.GetFinalizers(), func(name string) bool { return name == finalizer }))
	return obj
}
