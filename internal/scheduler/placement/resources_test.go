package placement

import (
	"math/rand/v2"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// An init container that asks for none of anything changes no amount, but takes the pod the library's way.
func TestPlainRequestsAreTheLibrarys(t *testing.T) {
	lists := []corev1.ResourceList{
		nil, {}, {"cpu": resource.MustParse("10m")}, {"cpu": resource.MustParse("0"), "memory": resource.MustParse("1Gi")},
		{"memory": resource.MustParse("1Mi"), "example.com/gpu": resource.MustParse("2")},
	}
	nothing := corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": {}, "memory": {}}}
	random, plain := rand.New(rand.NewPCG(1, 2)), 0
	for range 2000 {
		list := func() corev1.ResourceList { return lists[random.IntN(len(lists))] }
		pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "c", Resources: corev1.ResourceRequirements{Requests: list()}}}}}
		if roll := random.IntN(4); roll > 0 {
			pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "c", AllocatedResources: list()}}
			if roll > 1 {
				pod.Status.ContainerStatuses[0].Resources = &corev1.ResourceRequirements{Requests: list()}
			}
		}
		if random.IntN(8) == 0 {
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodResizePending, Reason: corev1.PodReasonInfeasible}}
		}
		if _, ok := plainRequests(pod); !ok {
			continue
		}
		plain++
		general := pod.DeepCopy()
		general.Spec.InitContainers = []corev1.Container{{Name: "init", Resources: nothing}}
		if got := requestsOf(pod); !got.equal(requestsOf(general)) || weightOf(pod) != weightOf(general) {
			t.Fatalf("got %v and %v, want %v and %v, for %v", got, weightOf(pod), requestsOf(general), weightOf(general), pod)
		}
	}
	if plain < 500 {
		t.Errorf("only %d pods were plain", plain)
	}
}
