package job

import (
	"slices"
	"strconv"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/controller/owned"
	"github.com/coracle/coracle/internal/timing"
)

const (
	indexVariable = "JOB_COMPLETION_INDEX"
	// maxGenerateName is how much of a generated name's prefix the API server keeps.
	maxGenerateName = 58
)

// tracked reports whether a pod has the finalizer that keeps it until its Job has counted it.
func tracked(pod *corev1.Pod) bool {
	return slices.Contains(pod.Finalizers, batchv1.JobTrackingFinalizer)
}

func newPod(job *batchv1.Job) *corev1.Pod {
	pod := owned.NewPod(job, &job.Spec.Template)
	if !tracked(pod) {
		pod.Finalizers = append(pod.Finalizers, batchv1.JobTrackingFinalizer)
	}
	return pod
}

func newIndexedPod(job *batchv1.Job, index int) *corev1.Pod {
	pod, text := newPod(job), strconv.Itoa(index)
	pod.GenerateName = job.Name[:min(len(job.Name), maxGenerateName-len(text)-2)] + "-" + text + "-"
	pod.Spec.Hostname = job.Name + "-" + text
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, batchv1.JobCompletionIndexAnnotation, text)
	metav1.SetMetaDataLabel(&pod.ObjectMeta, batchv1.JobCompletionIndexAnnotation, text)
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i, c := range containers {
			if !slices.ContainsFunc(c.Env, func(v corev1.EnvVar) bool { return v.Name == indexVariable }) {
				field := &corev1.ObjectFieldSelector{FieldPath: "metadata.labels['" + batchv1.JobCompletionIndexAnnotation + "']"}
				containers[i].Env = append(c.Env, corev1.EnvVar{Name: indexVariable, ValueFrom: &corev1.EnvVarSource{FieldRef: field}})
			}
		}
	}
	return pod
}

// count reads an annotation that holds a count, and gives zero for anything else.
func count(pod *corev1.Pod, annotation string) int {
	n, err := strconv.ParseUint(pod.Annotations[annotation], 10, 31)
	if err != nil {
		return 0
	}
	return int(n)
}

// earlierFailures is how many pods with the same index failed before this one.
func earlierFailures(pod *corev1.Pod) int {
	return count(pod, batchv1.JobIndexFailureCountAnnotation) + count(pod, batchv1.JobIndexIgnoredFailureCountAnnotation)
}

// finishTime is when a pod's last container ended or, failing that, the best sign of when the pod did.
func finishTime(pod *corev1.Pod) time.Time {
	var last time.Time
	for _, status := range pod.Status.ContainerStatuses {
		ended := status.State.Terminated
		if ended == nil {
			last = time.Time{}
			break
		}
		if ended.FinishedAt.After(last) {
			last = ended.FinishedAt.Time
		}
	}
	if !last.IsZero() {
		return last
	}
	if pod.DeletionTimestamp != nil {
		return timing.After(pod.DeletionTimestamp.Time, -ptr.Deref(pod.DeletionGracePeriodSeconds, 0))
	}
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodReady && c.Status == corev1.ConditionFalse && !c.LastTransitionTime.IsZero() {
			return c.LastTransitionTime.Time
		}
	}
	return pod.CreationTimestamp.Time
}
