package localpath

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/internal/controller"
	"github.com/coracle/coracle/internal/controller/volume"
)

const (
	standardClass = "standard"
	sharedClass   = "shared"
	// installedAnnotation on kube-system keeps classes that the user has deleted from coming back.
	installedAnnotation = "coracle.dev/storage-classes-installed"
)

func builtInClasses() []*storagev1.StorageClass {
	return []*storagev1.StorageClass{{
		ObjectMeta:        metav1.ObjectMeta{Name: standardClass, Annotations: map[string]string{volume.DefaultClassAnnotation: "true"}},
		Provisioner:       nodeProvisioner,
		VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
	}, {
		ObjectMeta:        metav1.ObjectMeta{Name: sharedClass},
		Provisioner:       sharedProvisioner,
		VolumeBindingMode: new(storagev1.VolumeBindingImmediate),
	}}
}

// newClasses makes the built-in classes, once in a cluster's life.
func newClasses(env controller.Env) *controller.Loop {
	namespaces := env.Informers.Core().V1().Namespaces()
	loop := controller.NewLoop("storage-classes", 1, func(ctx context.Context, key controller.Key) (time.Time, error) {
		system, err := namespaces.Lister().Get(key.Name)
		if err != nil || metav1.HasAnnotation(system.ObjectMeta, installedAnnotation) {
			return time.Time{}, controller.IgnoreNotFound(err)
		}
		for _, class := range builtInClasses() {
			if _, err := env.Client.StorageV1().StorageClasses().Create(ctx, class, metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
				return time.Time{}, err
			}
		}
		system = system.DeepCopy()
		metav1.SetMetaDataAnnotation(&system.ObjectMeta, installedAnnotation, "true")
		_, err = env.Client.CoreV1().Namespaces().Update(ctx, system, metav1.UpdateOptions{})
		return time.Time{}, err
	})
	controller.Watch(loop, namespaces.Informer(), func(old, cur *corev1.Namespace) {
		if old == nil && cur.Name == metav1.NamespaceSystem {
			loop.Add(controller.KeyOf(cur))
		}
	})
	return loop
}
