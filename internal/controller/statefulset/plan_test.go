package statefulset

import (
	"fmt"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	pt "github.com/coracle/coracle/internal/controller/podtest"
)

func newSet() *appsv1.StatefulSet {
	return &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Name: "db", UID: "set"},
		Spec:       appsv1.StatefulSetSpec{Replicas: new(int32(3)), UpdateStrategy: appsv1.StatefulSetUpdateStrategy{Type: appsv1.RollingUpdateStatefulSetStrategyType}},
	}
}

// members reads words such as "0 1o? 2-": an ordinal, then o for outdated, ? unready, - deleted, ! failed, ~ just ready.
func members(text string) (pods []*corev1.Pod) {
	marks := map[rune]pt.Change{
		'o': pt.Label(appsv1.StatefulSetRevisionLabel, "old"), '?': pt.Unready, '-': pt.Deleted, '!': pt.Phase(corev1.PodFailed), '~': pt.ReadyFor(time.Second),
	}
	for word := range strings.FieldsSeq(text) {
		changes := []pt.Change{pt.Label(appsv1.StatefulSetRevisionLabel, "new")}
		for _, mark := range word[1:] {
			changes = append(changes, marks[mark])
		}
		pods = append(pods, pt.Pod("db-"+word[:1], changes...))
	}
	return pods
}

func TestDecide(t *testing.T) {
	type spec = appsv1.StatefulSetSpec
	parallel := func(s *spec) { s.PodManagementPolicy = appsv1.ParallelPodManagement }
	partition := func(s *spec) {
		s.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateStatefulSetStrategy{Partition: new(int32(2))}
	}
	for _, test := range []struct {
		pods   string
		change func(*spec)
		want   string
	}{
		{"", nil, "+db-0@new"},
		{"0?", nil, "wait db-0"},
		{"0~", func(s *spec) { s.MinReadySeconds = 5 }, "wait db-0"},
		{"0 2", nil, "+db-1@new"},
		{"0- 2", nil, "wait db-0"},
		{"0 1! 2", nil, "db-1:Finished"},
		{"1?", parallel, "+db-0@new +db-2@new"},
		{"0 1 2 3 4", nil, "db-4:ScaledDown"},
		{"0 1 2 3 4-", nil, "wait db-4"},
		{"0? 1 2 3", nil, "wait db-0"},
		{"0 1 2 3 4?", nil, "db-4:ScaledDown"},
		{"0 1 2 3? 4?", nil, "wait db-4"},
		{"0? 1 2 3 4", parallel, "db-4:ScaledDown db-3:ScaledDown"},
		{"0 1 2", func(s *spec) { s.Ordinals = &appsv1.StatefulSetOrdinals{Start: 1} }, "+db-3@new"},
		{"0o 1o 2o", nil, "db-2:Outdated"},
		{"0o 1o 2", nil, "db-1:Outdated"},
		{"0o 1o 2?", parallel, "wait db-2"},
		{"0o 1o 2o-", parallel, "wait db-2"},
		{"0o 1o 2", partition, ""},
		{"0o 2", partition, "+db-1@old"},
		{"0o 1o 2o", func(s *spec) { s.UpdateStrategy.Type = appsv1.OnDeleteStatefulSetStrategyType }, ""},
	} {
		set, template := newSet(), &corev1.PodTemplateSpec{}
		if test.change != nil {
			test.change(&set.Spec)
		}
		plan := Decide(State{Set: set, Current: Revision{"old", template}, Update: Revision{"new", template}, Pods: members(test.pods), Now: pt.Now})
		var got []string
		for _, pod := range plan.Create {
			got = append(got, "+"+pod.Name+"@"+revisionOf(pod))
		}
		for _, removal := range plan.Delete {
			got = append(got, fmt.Sprintf("%s:%s", removal.Pod.Name, removal.Why))
		}
		if plan.WaitingFor != nil {
			got = append(got, "wait "+plan.WaitingFor.Name)
		}
		if got := strings.Join(got, " "); got != test.want {
			t.Errorf("pods %q: got %q, want %q", test.pods, got, test.want)
		}
	}
}

func TestOnlyExactNamesAreMembers(t *testing.T) {
	for name, want := range map[string]int{"db-0": 0, "db-12": 12, "db-01": -1, "db--1": -1, "db-1-0": -1, "db-": -1, "7": -1, "dbx-1": -1} {
		if got := ordinalOf(newSet(), pt.Pod(name)); got != want {
			t.Errorf("%s has the ordinal %d, want %d", name, got, want)
		}
	}
}

func TestClaimOwners(t *testing.T) {
	type policy = appsv1.PersistentVolumeClaimRetentionPolicyType
	for _, test := range []struct {
		whenDeleted, whenScaled policy
		pod, had, want          string
	}{
		{"Retain", "Retain", "db-5", "set", ""},
		{"Delete", "Retain", "db-5", "", "set"},
		{"Retain", "Delete", "db-0", "db-0", ""},
		{"Retain", "Delete", "db-5", "", "db-5"},
		{"Delete", "Delete", "db-0", "db-0", "set"},
		{"Delete", "Delete", "db-5", "set", "db-5"},
		{"Delete", "Delete", "db-5", "stranger", "stranger"},
	} {
		set, claim := newSet(), &corev1.PersistentVolumeClaim{}
		set.Spec.PersistentVolumeClaimRetentionPolicy = &appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{WhenDeleted: test.whenDeleted, WhenScaled: test.whenScaled}
		if test.had != "" {
			claim.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(pt.Pod(test.had), kind)}
		}
		refs, ok := ClaimOwners(set, pt.Pod(test.pod), claim)
		var got string
		for _, ref := range refs {
			got += string(ref.UID)
		}
		if got != test.want || ok == (test.had == "stranger") {
			t.Errorf("%+v: the owners are %q, ok %t", test, got, ok)
		}
	}
}
