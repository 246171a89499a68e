package simulated

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

func podWith(annotations map[string]string) *v1.Pod {
	return &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{UID: "uid", Annotations: annotations},
		Spec: v1.PodSpec{
			InitContainers: []v1.Container{{Name: "init"}, {Name: "side", RestartPolicy: new(v1.ContainerRestartPolicyAlways)}},
			Containers:     []v1.Container{{Name: "app"}, {Name: "other"}},
		},
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAnnotationsApplyToMainContainersUnlessTheyNameOne(t *testing.T) {
	pod := podWith(map[string]string{CPU: "250m", CPU + ".other": "1", Memory + ".side": "1Ki", ExitCode + ".init": "3", "unrelated": "x"})
	pod.OwnerReferences = []metav1.OwnerReference{{Kind: "Job", Controller: new(true)}}
	for container, want := range map[string]script{
		"app":   {live: true, exitAfter: jobTime, milliCPU: 250},
		"other": {live: true, exitAfter: jobTime, milliCPU: 1000},
		"side":  {live: true, exitAfter: never, bytes: 1024},
		"init":  {live: true, exitCode: 3},
	} {
		if got, err := scriptOf(pod, container); got != want || err != nil {
			t.Errorf("%s: got %+v, error %v; want %+v", container, got, err, want)
		}
	}
	for key, value := range map[string]string{
		prefix + "redy": "true", Ready + ".ghost": "true", Ready: "no", Live: "no", ExitCode: "256", ExitAfter: "-1s", StartDelay: "5", Memory: "lots", CPU: "1e999999999",
	} {
		if _, err := scriptOf(podWith(map[string]string{key: value}), "app"); err == nil || !strings.Contains(err.Error(), key) {
			t.Errorf("%s: %s gives %v", key, value, err)
		}
	}
}

// start runs the container app of a pod, and returns how to read its state.
func start(t *testing.T, pod *v1.Pod) (r *Runtime, id string, state func() string) {
	r = New(netip.MustParsePrefix("241.0.0.0/24"), func(_, _ string) (*v1.Pod, error) { return pod, nil })
	t.Cleanup(r.Close)
	sandbox, err := r.RunPodSandbox(t.Context(), &cri.PodSandboxConfig{Metadata: &cri.PodSandboxMetadata{Uid: "uid"}}, "")
	check(t, err)
	id, err = r.CreateContainer(t.Context(), sandbox, &cri.ContainerConfig{Metadata: &cri.ContainerMetadata{Name: "app"}}, nil)
	check(t, err)
	check(t, r.StartContainer(t.Context(), id))
	return r, id, func() string {
		synctest.Wait()
		response, err := r.ContainerStatus(t.Context(), id, false)
		check(t, err)
		return fmt.Sprint(response.Status.State, " ", response.Status.Reason, " ", response.Status.ExitCode)
	}
}

func TestAContainerKeepsItsTimes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		begin, changes := time.Now(), make(chan string, 10)
		r, _, state := start(t, podWith(map[string]string{StartDelay: "2s", Ready: "3s", ExitAfter: "10s", ExitCode: "4"}))
		r.OnChange(func(uid string) { changes <- uid })
		for _, step := range []struct {
			at      time.Duration
			want    string
			changes int
		}{
			{5*time.Second - 1, "CONTAINER_RUNNING NotReady 0", 0},
			{5 * time.Second, "CONTAINER_RUNNING  0", 1},
			{12*time.Second - 1, "CONTAINER_RUNNING  0", 1},
			{12 * time.Second, "CONTAINER_EXITED Error 4", 2},
		} {
			time.Sleep(step.at - time.Since(begin))
			if got := state(); got != step.want || len(changes) != step.changes {
				t.Errorf("%+v: got %q and %d changes", step, got, len(changes))
			}
		}
	})
}

func TestAContainerThatOutlastsItsGraceIsKilled(t *testing.T) {
	for grace, want := range map[int64]string{30: "20s CONTAINER_EXITED Completed 0", 5: "5s CONTAINER_EXITED Error 137"} {
		synctest.Test(t, func(t *testing.T) {
			r, id, state := start(t, podWith(map[string]string{StopDelay: "20s"}))
			begin := time.Now()
			check(t, r.StopContainer(t.Context(), id, grace))
			if got := fmt.Sprint(time.Since(begin), " ", state()); got != want {
				t.Errorf("with %d s of grace: got %q, want %q", grace, got, want)
			}
		})
	}
}

func TestAddressesAreUniqueAndComeBack(t *testing.T) {
	r, byAddress := New(netip.MustParsePrefix("241.0.0.0/24"), nil), map[string]string{}
	run := func() error {
		id, err := r.RunPodSandbox(t.Context(), &cri.PodSandboxConfig{}, "")
		if err == nil {
			s, _ := r.Sandbox(id)
			byAddress[s.Status().Network.Ip] = id
		}
		return err
	}
	for range 253 {
		check(t, run())
	}
	if err := run(); err == nil || len(byAddress) != 253 || byAddress["241.0.0.1"]+byAddress["241.0.0.255"] != "" {
		t.Fatalf("%d addresses are in use, and one more gives %v", len(byAddress), err)
	}
	freed := byAddress["241.0.0.9"]
	check(t, r.RemovePodSandbox(t.Context(), freed))
	if check(t, run()); byAddress["241.0.0.9"] == freed {
		t.Error("the freed address was not used again")
	}
}
