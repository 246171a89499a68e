package node

import (
	"fmt"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	helpers "k8s.io/component-helpers/node/util"
)

func TestStatusChangesOnlyWithNewsAndKeepsWhatOthersOwn(t *testing.T) {
	start, later := time.Unix(100, 0), time.Unix(200, 0)
	f := facts{Health: Health{Capacity: v1.ResourceList{v1.ResourceCPU: resource.MustParse("2")}}}
	first := f.status(v1.NodeStatus{
		Capacity:   v1.ResourceList{"example.com/dongle": resource.MustParse("4"), v1.ResourceCPU: resource.MustParse("99")},
		Conditions: []v1.NodeCondition{{Type: "KernelDeadlock", Status: v1.ConditionFalse}},
	}, start)
	f.beat(&first, start)
	if first.Allocatable.Name("example.com/dongle", "").Value() != 4 || first.Capacity.Cpu().Value() != 2 ||
		len(first.Conditions) != 5 || !first.Conditions[0].LastHeartbeatTime.IsZero() {
		t.Errorf("the status is %v", &first)
	}
	if again := f.status(first, later); !equality.Semantic.DeepEqual(again, first) {
		t.Errorf("with no news the status became %v", &again)
	}
	f.DiskPressure = true
	pressed := f.status(first, later)
	_, disk := helpers.GetNodeCondition(&pressed, v1.NodeDiskPressure)
	_, ready := helpers.GetNodeCondition(&pressed, v1.NodeReady)
	if disk.Reason != "KubeletHasDiskPressure" || disk.LastTransitionTime.Time != later || ready.LastTransitionTime.Time != start {
		t.Errorf("under pressure the conditions are %v", pressed.Conditions)
	}
}

func TestWhomPressureKeepsOut(t *testing.T) {
	bestEffort := v1.PodStatus{QOSClass: v1.PodQOSBestEffort}
	pods := []*v1.Pod{
		{Status: bestEffort},
		{Status: bestEffort, Spec: v1.PodSpec{Tolerations: []v1.Toleration{{Operator: v1.TolerationOpExists}}}},
		{Status: v1.PodStatus{QOSClass: v1.PodQOSBurstable}},
		{Status: bestEffort, Spec: v1.PodSpec{Priority: new(int32(criticalPriority))}},
	}
	for want, health := range map[string]Health{
		"[][][][]":               {},
		"[MemoryPressure][][][]": {MemoryPressure: true},
		"[DiskPressure][DiskPressure][DiskPressure][]": {DiskPressure: true},
	} {
		got := ""
		for _, pod := range pods {
			got += fmt.Sprint(health.Refuses(pod))
		}
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
