package view

import (
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/internal/scheduler/placement"
)

// Snapshot is the cluster as the scheduler sees it, for the caller to change.
// Unless whole is true, something that bears on placement could not be read.
func (v *View) Snapshot() (snapshot *placement.Snapshot, whole bool) {
	readers := []func(*View) ([]metav1.Object, bool){
		everything[*corev1.Node], everything[*corev1.Namespace], everything[*corev1.Service],
		everything[*appsv1.ReplicaSet], everything[*corev1.ReplicationController], everything[*appsv1.StatefulSet],
		everything[*corev1.PersistentVolume], everything[*corev1.PersistentVolumeClaim], everything[*storagev1.StorageClass],
		everything[*policyv1.PodDisruptionBudget], everything[*corev1.Pod],
	}
	var reading sync.WaitGroup
	for _, read := range readers {
		reading.Go(func() { read(v) })
	}
	reading.Wait()
	var all []metav1.Object
	whole = true
	for _, read := range readers {
		objects, ok := read(v)
		all, whole = append(all, objects...), whole && ok
	}
	return placement.NewSnapshot(all...), whole
}

func everything[T Object](v *View) ([]metav1.Object, bool) {
	items, ok := List[T](v, "")
	objects := make([]metav1.Object, len(items))
	for i, item := range items {
		objects[i] = item
	}
	return objects, ok
}
