package controller

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// DropManagedFields is an informer's transform that saves memory. The API keeps them through a write that has none.
func DropManagedFields(object any) (any, error) {
	if meta, ok := object.(metav1.Object); ok {
		meta.SetManagedFields(nil)
	}
	return object, nil
}
