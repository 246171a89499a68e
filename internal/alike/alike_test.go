package alike

import (
	"reflect"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/randfill"
)

func TestSharingChangesNoPodAndSharesWhatIsEqual(t *testing.T) {
	for seed := range int64(200) {
		fill := randfill.NewWithSeed(seed).NilChance(0.3).NumElements(0, 2).Funcs(
			func(q *resource.Quantity, c randfill.Continue) {
				*q = *resource.NewQuantity(c.Int63n(2), resource.DecimalSI)
			},
			func(at *metav1.Time, c randfill.Continue) { *at = metav1.Unix(c.Int63n(2), 0) },
			func(s *string, c randfill.Continue) { *s = "ab"[:c.Intn(3)] },
		)
		var first corev1.Pod
		fill.Fill(&first)
		first.Spec.Containers = append(first.Spec.Containers, corev1.Container{Name: "last", Args: []string{"same"}})
		second := first.DeepCopy()
		for _, part := range []any{&second.Labels, &second.ManagedFields, &second.Spec.Volumes, &second.Spec.Containers[0].Resources, &second.Status.ContainerStatuses} {
			fill.Fill(part)
		}
		wantFirst, wantSecond := first.DeepCopy(), second.DeepCopy()

		pods := NewPods()
		pods.Share(&first)
		pods.Share(second)
		if !reflect.DeepEqual(&first, wantFirst) || !reflect.DeepEqual(second, wantSecond) {
			t.Fatalf("seed %d: sharing changed a pod", seed)
		}
		if last := len(first.Spec.Containers) - 1; &first.Spec.Containers[last].Args[0] != &second.Spec.Containers[last].Args[0] {
			t.Fatalf("seed %d: equal arguments are held twice", seed)
		}
	}
}
