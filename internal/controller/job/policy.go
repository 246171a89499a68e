package job

import (
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// judge applies a pod failure policy. It returns the action of the first rule that matches, and upstream's words for the match.
func judge(policy *batchv1.PodFailurePolicy, pod *corev1.Pod) (batchv1.PodFailurePolicyAction, string) {
	if policy == nil {
		return batchv1.PodFailurePolicyActionCount, ""
	}
	for i, rule := range policy.Rules {
		if status := matchExitCodes(rule.OnExitCodes, pod); status != nil {
			return rule.Action, fmt.Sprintf("Container %s for pod %s/%s failed with exit code %d matching %s rule at index %d",
				status.Name, pod.Namespace, pod.Name, status.State.Terminated.ExitCode, rule.Action, i)
		}
		for _, c := range pod.Status.Conditions {
			if slices.Contains(rule.OnPodConditions, batchv1.PodFailurePolicyOnPodConditionsPattern{Type: c.Type, Status: c.Status}) {
				return rule.Action, fmt.Sprintf("Pod %s/%s has condition %s matching %s rule at index %d", pod.Namespace, pod.Name, c.Type, rule.Action, i)
			}
		}
	}
	return batchv1.PodFailurePolicyActionCount, ""
}

func matchExitCodes(rule *batchv1.PodFailurePolicyOnExitCodesRequirement, pod *corev1.Pod) *corev1.ContainerStatus {
	if rule == nil {
		return nil
	}
	for _, status := range slices.Concat(pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses) {
		ended := status.State.Terminated
		if ended == nil || ended.ExitCode == 0 || ptr.Deref(rule.ContainerName, status.Name) != status.Name {
			continue
		}
		if slices.Contains(rule.Values, ended.ExitCode) == (rule.Operator == batchv1.PodFailurePolicyOnExitCodesOpIn) {
			return &status
		}
	}
	return nil
}

// matchSuccess returns the position of the first rule of a success policy that is met, or -1.
func matchSuccess(policy *batchv1.SuccessPolicy, completed indexes, completions int) int {
	if policy == nil || len(completed) == 0 {
		return -1
	}
	return slices.IndexFunc(policy.Rules, func(rule batchv1.SuccessPolicyRule) bool {
		if rule.SucceededIndexes == nil {
			return rule.SucceededCount != nil && completed.size() >= int(*rule.SucceededCount)
		}
		named := parseIndexes(*rule.SucceededIndexes, completions)
		return len(named) > 0 && named.overlap(completed) >= int(ptr.Deref(rule.SucceededCount, int32(named.size())))
	})
}

// restartedTooOften is the back-off limit for pods whose containers are restarted in place.
func restartedTooOften(job *batchv1.Job, pods []*corev1.Pod) bool {
	if job.Spec.Template.Spec.RestartPolicy != corev1.RestartPolicyOnFailure {
		return false
	}
	var restarts int32
	for _, pod := range pods {
		if pod.Status.Phase == corev1.PodRunning || pod.Status.Phase == corev1.PodPending {
			for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
				restarts += status.RestartCount
			}
		}
	}
	return restarts >= max(*job.Spec.BackoffLimit, 1)
}
