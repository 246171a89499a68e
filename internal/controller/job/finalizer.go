package job

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/coracle/coracle/internal/controller"
	"github.com/coracle/coracle/internal/controller/owned"
)

// setTracked adds or removes the tracking finalizer, whatever else has changed in the pod.
func setTracked(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod, track bool) (*corev1.Pod, error) {
	field := "$deleteFromPrimitiveList/finalizers"
	if track {
		field = "finalizers"
	}
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"uid": pod.UID, field: []string{batchv1.JobTrackingFinalizer}}})
	if err != nil {
		return nil, err
	}
	return client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{})
}

type releaser struct {
	*controller.Loop
	client     kubernetes.Interface
	pods, jobs cache.SharedIndexInformer
}

// NewReleaser makes the controller that takes the tracking finalizer off pods that no Job will count.
func NewReleaser(env controller.Env) (controller.Controller, error) {
	r := &releaser{client: env.Client, pods: env.Informers.Core().V1().Pods().Informer(), jobs: env.Informers.Batch().V1().Jobs().Informer()}
	r.Loop = controller.NewLoop("job pod releaser", 5, r.sync)
	controller.Watch(r.Loop, r.pods, func(_, pod *corev1.Pod) {
		if pod != nil && tracked(pod) {
			r.Add(controller.KeyOf(pod))
		}
	})
	controller.Watch(r.Loop, r.jobs, func(old, cur *batchv1.Job) {
		if old != nil && (cur == nil || cur.UID != old.UID || Finished(cur) != nil) {
			for _, pod := range owned.ControlledBy[*corev1.Pod](r.pods, old) {
				r.Add(controller.KeyOf(pod))
			}
		}
	})
	return r, owned.Index(r.pods)
}

func (r *releaser) sync(ctx context.Context, key controller.Key) (time.Time, error) {
	pod, found := owned.Cached[*corev1.Pod](r.pods, key)
	if !found || !tracked(pod) {
		return time.Time{}, nil
	}
	if wanted, err := r.wanted(ctx, pod); wanted || err != nil {
		return time.Time{}, err
	}
	_, err := setTracked(ctx, r.client, pod, false)
	return time.Time{}, controller.IgnoreNotFound(err)
}

// wanted reports whether a pod's controller may still count it. A cache that lacks the Job may only be behind.
func (r *releaser) wanted(ctx context.Context, pod *corev1.Pod) (bool, error) {
	ref := metav1.GetControllerOfNoCopy(pod)
	if ref == nil {
		return false, nil
	}
	if ref.Kind != "Job" || ref.APIVersion != batchv1.SchemeGroupVersion.String() {
		return true, nil
	}
	counts := func(job *batchv1.Job) bool {
		return job.UID == ref.UID && (Finished(job) == nil || ManagedElsewhere(job))
	}
	if job, found := owned.Cached[*batchv1.Job](r.jobs, controller.Key{Namespace: pod.Namespace, Name: ref.Name}); found && counts(job) {
		return true, nil
	}
	job, err := r.client.BatchV1().Jobs(pod.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return false, fmt.Errorf("read Job %s: %w", ref.Name, err)
	}
	return err == nil && counts(job), nil
}
