package compatibility

import (
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

func TestPodFieldIsNamedByItsPathInEachKind(t *testing.T) {
	row := inertPodField("hostPID", "", func(spec *corev1.PodSpec) bool { return spec.HostPID })
	cron := &batchv1.CronJob{}
	cron.Spec.JobTemplate.Spec.Template.Spec.HostPID = true
	for want, obj := range map[string]runtime.Object{
		"spec.hostPID": &corev1.Pod{Spec: corev1.PodSpec{HostPID: true}},
		"spec.jobTemplate.spec.template.spec.hostPID": cron,
		"": &corev1.ReplicationController{},
	} {
		if got, found := row.find(obj); got != want || found != (want != "") {
			t.Errorf("%T: found %q, %v; want %q", obj, got, found, want)
		}
	}
}

func TestWarnings(t *testing.T) {
	if got := Warnings(&corev1.Pod{}); len(got) != 0 {
		t.Errorf("a plain pod earns %q", got)
	}
	const want = "FlowSchema: stored, but Coracle does not act on it: requests are limited only by how many are in flight"
	if got := Warnings(&flowcontrolv1.FlowSchema{}); len(got) != 1 || got[0] != want {
		t.Errorf("a FlowSchema earns %q, want %q", got, want)
	}
}
