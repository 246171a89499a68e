package integration

import (
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/coracle/coracle/internal/disruption"
	"github.com/coracle/coracle/internal/podstatus"
	"github.com/coracle/coracle/internal/scheduler/placement"
	"github.com/coracle/coracle/internal/testenv"
	"github.com/coracle/coracle/internal/view"
)

func inLab[T view.Object](lab *drainLab, v *view.View) []T {
	all, listed := view.List[T](v, lab.namespace)
	if !listed {
		lab.t.Fatal(v.Gaps())
	}
	return all
}

func podsOfApp(pods []*corev1.Pod, app string) []*corev1.Pod {
	return slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return pod.Labels["app"] != app })
}

func readyAmong(pods []*corev1.Pod) (ready int) {
	for _, pod := range pods {
		if podstatus.Ready(pod) {
			ready++
		}
	}
	return ready
}

// settle releases pods as they start, until the cluster is at rest. It shows look each state before a release.
func (lab *drainLab) settle(look func([]*corev1.Pod)) (pods []*corev1.Pod) {
	for released := true; released; {
		testenv.Eventually(lab.t, "the cluster is at rest", func() error {
			v := lab.cluster.View(lab.t.Context())
			pods = inLab[*corev1.Pod](lab, v)
			return lab.unrest(v, pods)
		})
		look(pods)
		released = false
		for _, pod := range pods {
			if pod.Spec.NodeName != "" && !podstatus.Ready(pod) {
				patch := fmt.Appendf(nil, `{"status": {"conditions": [{"type": %q, "status": "True"}]}}`, releaseGate)
				must(lab.client.CoreV1().Pods(lab.namespace).Patch(lab.t.Context(), pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status"))(lab.t)
				released = true
			}
		}
	}
	return pods
}

// unrest names something that an agent, a controller or the scheduler has yet to do.
func (lab *drainLab) unrest(v *view.View, pods []*corev1.Pod) error {
	for _, pod := range pods {
		released := podstatus.Condition(&pod.Status, releaseGate) != nil
		if pod.DeletionTimestamp != nil || pod.Spec.NodeName != "" && (pod.Status.Phase != corev1.PodRunning || released != podstatus.Ready(pod)) {
			return fmt.Errorf("pod %s is starting or stopping", pod.Name)
		}
	}
	if err := lab.missingPods(v, pods); err != nil {
		return err
	}
	budgets := inLab[*policyv1.PodDisruptionBudget](lab, v)
	for _, budget := range budgets {
		status, covered := budget.Status, podsOfApp(pods, budget.Spec.Selector.MatchLabels["app"])
		// Upstream updates only one of the budgets that overlap, and no eviction looks at their status.
		if len(covered) > 0 && len(disruption.Covering(covered[0], budgets)) > 1 {
			continue
		}
		failed := len(status.Conditions) > 0 && status.Conditions[0].Reason == policyv1.SyncFailedReason
		if !failed && (status.ObservedGeneration == 0 || len(status.DisruptedPods) > 0 || int(status.CurrentHealthy) != readyAmong(covered)) {
			return fmt.Errorf("budget %s is behind: %+v", budget.Name, status)
		}
	}
	for _, pod := range pods {
		if pod.Spec.NodeName != "" {
			continue
		}
		snapshot, _ := v.Snapshot()
		if d := snapshot.Explain(placement.NewPod(pod)); d.Node != "" || d.Preemption.Outcome != placement.NoVictims {
			return fmt.Errorf("pod %s is about to be placed", pod.Name)
		}
	}
	// The lists were read one after another, so they tell of one moment only if no pod changed meanwhile.
	if !slices.EqualFunc(pods, inLab[*corev1.Pod](lab, lab.cluster.View(lab.t.Context())), func(a, b *corev1.Pod) bool { return a.ResourceVersion == b.ResourceVersion }) {
		return errors.New("pods are changing")
	}
	return nil
}

func (lab *drainLab) missingPods(v *view.View, pods []*corev1.Pod) error {
	wanted := map[string]int{}
	for _, deployment := range inLab[*appsv1.Deployment](lab, v) {
		wanted[deployment.Name] = int(*deployment.Spec.Replicas)
	}
	for _, set := range inLab[*appsv1.DaemonSet](lab, v) {
		wanted[set.Name] = len(lab.workers)
	}
	for app, want := range wanted {
		if have := len(podsOfApp(pods, app)); have != want {
			return fmt.Errorf("%s has %d of %d pods", app, have, want)
		}
	}
	for _, set := range inLab[*appsv1.StatefulSet](lab, v) {
		for ordinal := range *set.Spec.Replicas {
			i := slices.IndexFunc(pods, func(pod *corev1.Pod) bool { return pod.Name == fmt.Sprint(set.Name, "-", ordinal) })
			if i < 0 {
				return fmt.Errorf("%s lacks pod %d", set.Name, ordinal)
			}
			if !podstatus.Ready(pods[i]) {
				break // the rest wait for it
			}
		}
	}
	return nil
}
