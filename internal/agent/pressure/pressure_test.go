package pressure

import (
	"fmt"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/internal/agent/settings"
)

const mi = 1 << 20

func resolve(t *testing.T, text string) *settings.Settings {
	t.Helper()
	s, _, err := settings.Resolve(settings.Machine{MilliCPU: 1000, Memory: 1000 * mi, PIDs: 1000}, []settings.Document{{Text: []byte(text)}})
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func plenty() Observation {
	all := Level{1000 * mi, 1000 * mi}
	return Observation{Memory: all, PodMemory: all, Disk: all, Inodes: all, PIDs: Level{1000, 1000}}
}

func TestThresholdsOverTime(t *testing.T) {
	s := resolve(t, `
evictionHard: {memory.available: 100Mi}
evictionSoft: {memory.available: 30%}
evictionSoftGracePeriod: {memory.available: 1m}
evictionMinimumReclaim: {memory.available: 50Mi}`)
	var history History
	for _, step := range []struct {
		second, availableMi int64
		pressure            bool
		shortage            string
	}{
		{0, 300, false, ""},
		{10, 299, true, ""}, // the condition does not wait for the grace period
		{60, 320, true, ""}, // a respite starts it afresh, and needs no minimum reclaim
		{70, 299, true, ""},
		{129, 299, true, ""},
		{130, 299, true, "soft"},
		{140, 349, true, "soft"}, // until the minimum reclaim is free too
		{150, 350, true, ""},
		{439, 900, true, ""}, // the transition period
		{440, 900, false, ""},
		{450, 99, true, "hard"},
	} {
		o := plenty()
		o.Memory.Available = step.availableMi * mi
		var shortage *Shortage
		history, shortage = Assess(history, s, 0, o, time.Unix(step.second, 0))
		got := ""
		if shortage != nil {
			got = map[bool]string{true: "hard", false: "soft"}[shortage.Hard]
		}
		if got != step.shortage || history.Has(v1.NodeMemoryPressure) != step.pressure || history.Has(v1.NodeDiskPressure) {
			t.Fatalf("%+v: the shortage is %q and the history %+v", step, got, history)
		}
	}
}

func TestEachSignalHasItsConditionAndMemoryComesFirst(t *testing.T) {
	s := resolve(t, "evictionHard: {memory.available: 1Mi, imagefs.available: 1%, nodefs.inodesFree: 1%, pid.available: 10}")
	o := plenty()
	for _, step := range []struct {
		level     *Level
		resource  v1.ResourceName
		condition v1.NodeConditionType
	}{
		{&o.PIDs, "pids", v1.NodePIDPressure},
		{&o.Inodes, "inodes", v1.NodeDiskPressure},
		{&o.Disk, "ephemeral-storage", v1.NodeDiskPressure},
		{&o.PodMemory, "memory", v1.NodeMemoryPressure},
	} {
		step.level.Available = 0
		if history, shortage := Assess(History{}, s, 0, o, time.Now()); shortage == nil || shortage.Resource != step.resource || !history.Has(step.condition) {
			t.Errorf("out of %s: the shortage is %+v and the history %+v", step.resource, shortage, history)
		}
	}
}

func use(name string, priority int32, requestMi, usedMi int64) Use {
	container := v1.Container{Name: "app"}
	if requestMi > 0 {
		container.Resources.Requests = v1.ResourceList{"memory": resource.MustParse(fmt.Sprint(requestMi, "Mi"))}
	}
	return Use{
		Pod:   &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1.PodSpec{Priority: &priority, Containers: []v1.Container{container}}},
		Total: usedMi * mi, Containers: map[string]int64{"app": usedMi * mi},
	}
}

func TestEvictionOrder(t *testing.T) {
	s := resolve(t, "")
	for short, want := range map[v1.ResourceName][]string{
		"memory": {"far-over", "best-effort", "important-over", "lowly-within", "within"},
		"pids":   {"lowly-within", "within", "far-over", "best-effort", "important-over"},
	} {
		uses := []Use{
			use("within", 0, 500, 400), use("critical", 2_000_000_000, 0, 900), use("best-effort", 0, 0, 20),
			use("lowly-within", -5, 100, 100), use("important-over", 1000, 10, 800), use("far-over", 0, 100, 200),
		}
		var got []string
		for e := Victim(Shortage{Resource: short}, uses, s); e != nil; e = Victim(Shortage{Resource: short}, uses, s) {
			got = append(got, e.Pod.Name)
			uses = slices.DeleteFunc(uses, func(u Use) bool { return u.Pod == e.Pod })
		}
		if !slices.Equal(got, want) {
			t.Errorf("short of %s, the order is %v, want %v", short, got, want)
		}
	}
}

func TestEvictionMessageAndGrace(t *testing.T) {
	s, uses := resolve(t, "evictionMaxPodGracePeriod: 20"), []Use{use("p", 0, 10, 64)}
	shortage := Shortage{Resource: "memory", Threshold: 100 * mi, Available: 50 * mi}
	want := "The node was low on resource: memory. Threshold quantity: 100Mi, available: 50Mi. " +
		"Container app was using 64Mi, request is 10Mi, has larger consumption of memory. "
	if e := Victim(shortage, uses, s); e.Message != want || e.Grace != 20*time.Second {
		t.Errorf("a soft eviction has grace %v and says %q", e.Grace, e.Message)
	}
	shortage.Hard = true
	if e := Victim(shortage, uses, s); e.Grace != time.Second {
		t.Errorf("a hard eviction has grace %v", e.Grace)
	}
}

func TestEphemeralStorageLimits(t *testing.T) {
	limited := func(name string) v1.Container {
		return v1.Container{Name: name, Resources: v1.ResourceRequirements{Limits: v1.ResourceList{"ephemeral-storage": resource.MustParse("10Mi")}}}
	}
	pod := &v1.Pod{Spec: v1.PodSpec{Containers: []v1.Container{limited("a"), limited("b")}}}
	for want, u := range map[string]Use{
		"": {Pod: pod, Total: 20 * mi, Containers: map[string]int64{"a": 10 * mi}},
		`Container b exceeded its local ephemeral storage limit "10Mi". `:                {Pod: pod, Total: 11 * mi, Containers: map[string]int64{"b": 11 * mi}},
		"Pod ephemeral local storage usage exceeds the total limit of containers 20Mi. ": {Pod: pod, Total: 21 * mi},
	} {
		if e := OverLimit(u); (e == nil) != (want == "") || e != nil && e.Message != want {
			t.Errorf("got %+v, want %q", e, want)
		}
	}
	if e := OverLimit(use("unlimited", 0, 0, 900)); e != nil {
		t.Errorf("a pod without limits is evicted: %s", e.Message)
	}
}
