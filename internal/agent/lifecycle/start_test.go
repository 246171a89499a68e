package lifecycle

import (
	"errors"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/coracle/coracle/internal/agent/probe"
)

const (
	sec     = time.Second
	oneMain = "containers: [{name: main, image: a}]"
)

type scripts = map[string]*script

func TestAPlainPodStartsAndThenNeedsNoTimer(t *testing.T) {
	s := newSim(t, "containers: [{name: web}, {name: log}]", nil).until(time.Hour).
		did("Mount RunSandbox Start", "0s Mount", "0s RunSandbox FirstRun", "0s Start web FirstRun", "0s Start log FirstRun").
		shows("Running Ready log:Running/0 web:Running/0").
		has(v1.PodReadyToStartContainers, "True")
	if plan := Decide(s.State, s.now); len(plan.Actions) > 0 || !plan.WakeAt.IsZero() {
		t.Errorf("a settled pod has the plan %+v", plan)
	}
}

func TestRestartPolicies(t *testing.T) {
	for _, c := range []struct {
		policy string
		code   int32
		want   string
	}{
		{"Always", 0, "Running Ready main:Running/1"},
		{"Always", 3, "Running Ready main:Running/1"},
		{"OnFailure", 0, "Succeeded main:Completed(0)/0"},
		{"OnFailure", 3, "Running Ready main:Running/1"},
		{"Never", 0, "Succeeded main:Completed(0)/0"},
		{"Never", 3, "Failed main:Error(3)/0"},
	} {
		newSim(t, oneMain+", restartPolicy: "+c.policy, scripts{"main": exits(c.code, 2*sec)}).until(3 * sec).shows(c.want)
	}
}

func TestAFinishedPodKeepsItsAddressInItsStatus(t *testing.T) {
	s := newSim(t, oneMain+", restartPolicy: Never", scripts{"main": exits(0, sec)}).until(2*sec).
		has(v1.PodReadyToStartContainers, "False").has(v1.PodInitialized, "True PodCompleted").has(v1.PodReady, "False PodCompleted")
	if s.status.PodIP != "10.1.0.2" {
		t.Errorf("podIP is %q", s.status.PodIP)
	}
}

func TestBackOffDoublesUpToFiveMinutes(t *testing.T) {
	s := newSim(t, oneMain, scripts{"main": exits(1, 0)}).until(sec / 2).shows("Running main:Error(1)/1").
		until(5 * sec).shows("Running main:CrashLoopBackOff/1")
	status := s.status.ContainerStatuses[0]
	if got, want := status.State.Waiting.Message, "back-off 10s restarting failed container=main pod=p_ns(u)"; got != want {
		t.Errorf("the message is %q, want %q", got, want)
	}
	if got := status.LastTerminationState.Terminated.ContainerID; got != IDPrefix+"main1" {
		t.Errorf("the last state is that of %s", got)
	}
	s.until(16*time.Minute).did("Start", "0s Start main FirstRun", "0s Start main Exited", "10s Start main Exited", "30s Start main Exited",
		"1m10s Start main Exited", "2m30s Start main Exited", "5m10s Start main Exited", "10m10s Start main Exited", "15m10s Start main Exited")
	if len(s.runs["main"]) != keptRuns {
		t.Errorf("%d runs are kept", len(s.runs["main"]))
	}
}

func TestBackOffEventsRepeat(t *testing.T) {
	newSim(t, oneMain, scripts{"main": exits(1, 0)}).until(29*sec).
		did("Wait", "1s Wait main CrashLoopBackOff", "11s Wait main CrashLoopBackOff", "23.5s Wait main CrashLoopBackOff")
}

func TestBackOffIsForgottenAfterTenGoodMinutes(t *testing.T) {
	newSim(t, oneMain, scripts{"main": exits(1, 0, 0, 0, 601*sec, 0)}).until(29*sec).did("").until(650*sec).
		did("Start", "30s Start main Exited", "10m31s Start main Exited", "10m41s Start main Exited")
}

func TestTheTimeScaleShortensBackOffs(t *testing.T) {
	s := newSim(t, oneMain, scripts{"main": exits(1, 0)})
	s.Scale = 10
	s.until(5*sec).did("Start", "0s Start main FirstRun", "0s Start main Exited", "1s Start main Exited", "3s Start main Exited")
}

func TestAFailedPullBacksOffUntilTheImageIsEdited(t *testing.T) {
	main := &script{fails: ErrImagePull}
	s := newSim(t, oneMain, scripts{"main": main}).until(5 * sec).shows("Pending main:ErrImagePull/0").
		until(25 * sec).shows("Pending main:ImagePullBackOff/0")
	if got, want := s.status.ContainerStatuses[0].State.Waiting.Message, `Back-off pulling image "a": ErrImagePull: boom`; got != want {
		t.Errorf("the message is %q, want %q", got, want)
	}
	s.until(31*sec).did("Start", "0s Start main FirstRun", "10s Start main FirstRun", "30s Start main FirstRun")
	main.fails = ""
	s.edit(func(pod *v1.Pod) { pod.Spec.Containers[0].Image = "b" }).until(31 * sec).shows("Running Ready main:Running/0")
}

func TestAnImageThatArrivesEndsTheBackOff(t *testing.T) {
	main := &script{fails: ErrImagePull}
	s := newSim(t, oneMain, scripts{"main": main}).until(100 * sec).shows("Pending main:ImagePullBackOff/0")
	main.fails = ""
	s.Container("main").ImageArrived()
	s.until(100 * sec).shows("Running Ready main:Running/0")
}

func TestAMissingSourceIsRetriedAsSoonAsItAppears(t *testing.T) {
	main := &script{fails: CreateContainerConfigError}
	s := newSim(t, oneMain, scripts{"main": main})
	s.mountErr = errors.New("no such secret")
	s.until(4*sec).did("Mount RunSandbox", "0s Mount", "500ms Mount", "1.5s Mount", "3.5s Mount").shows("Pending main:ContainerCreating/0")
	s.mountErr = nil
	s.SourcesChanged()
	s.until(20*sec).did("Start", "4s Start main FirstRun", "16.5s Start main FirstRun").shows("Pending main:CreateContainerConfigError/0")
	main.fails = ""
	s.SourcesChanged()
	s.until(20 * sec).shows("Running Ready main:Running/0")
}

func TestAChangeDuringAFailingStartIsNotLost(t *testing.T) {
	s := newSim(t, oneMain, scripts{"main": {fails: CreateContainerConfigError, postStart: 2 * sec}}).until(sec)
	s.SourcesChanged()
	s.until(10*sec).did("Start", "0s Start main FirstRun", "2s Start main FirstRun")
}

func TestInitContainersRunInOrderAndOnlyOnceInASandbox(t *testing.T) {
	s := newSim(t, oneMain+", initContainers: [{name: b}, {name: a}]", scripts{"b": exits(0, 2*sec), "a": exits(0, 3*sec), "main": exits(1, 5*sec, time.Hour)})
	s.until(sec).shows("Pending b:Running/0 a:PodInitializing/0 main:PodInitializing/0").
		has(v1.PodInitialized, "False ContainersNotInitialized containers with incomplete status: [b a]").
		until(20*sec).did("Start", "0s Start b FirstRun", "2s Start a FirstRun", "5s Start main FirstRun", "10s Start main Exited").
		cutPower().until(21*sec).has(v1.PodInitialized, "True").until(30*sec).
		did("RunSandbox Start", "20s RunSandbox SandboxChanged", "20s Start b SandboxChanged", "22s Start a SandboxChanged", "25s Start main SandboxChanged").
		shows("Running Ready b:Completed(0)/1 a:Completed(0)/1 main:Running/2")
}

func TestAFailedInitContainer(t *testing.T) {
	const spec = oneMain + ", initContainers: [{name: a}, {name: b}]"
	newSim(t, spec+", restartPolicy: Never", scripts{"a": exits(1, sec)}).until(time.Minute).
		shows("Failed a:Error(1)/0 b:PodInitializing/0 main:PodInitializing/0")
	newSim(t, spec, scripts{"a": exits(1, sec)}).until(5 * sec).
		shows("Pending a:CrashLoopBackOff/1 b:PodInitializing/0 main:PodInitializing/0")
}

func passesAfter(d time.Duration) func(probe.Type, time.Duration) probe.Outcome {
	return func(_ probe.Type, now time.Duration) probe.Outcome {
		if now < d {
			return probe.Failure
		}
		return probe.Success
	}
}

func TestASidecarGatesTheAppOnlyUntilItHasStarted(t *testing.T) {
	newSim(t, oneMain+`, restartPolicy: Never,
		initContainers: [{name: side, restartPolicy: Always, startupProbe: {periodSeconds: 1, failureThreshold: 9}}]`,
		scripts{"side": {probe: passesAfter(3 * sec), lives: []time.Duration{10 * sec, time.Hour}}, "main": exits(0, 20*sec)}).
		until(2*sec).shows("Pending side:Running/0 main:PodInitializing/0").
		until(time.Minute).did("Start Stop Release",
		"0s Start side FirstRun", "3s Start main FirstRun", "10s Start side Exited", "23s Stop side PodEnding", "23s Release PodEnding").
		shows("Succeeded side:Completed(0)/1 main:Completed(0)/0")
}

func TestAnEphemeralContainerRunsOnceEvenDuringInitialization(t *testing.T) {
	newSim(t, oneMain+", initContainers: [{name: stuck}]", scripts{"debug": exits(1, sec)}).until(sec).
		edit(func(pod *v1.Pod) {
			pod.Spec.EphemeralContainers = []v1.EphemeralContainer{{EphemeralContainerCommon: v1.EphemeralContainerCommon{Name: "debug"}}}
		}).
		until(time.Minute).shows("Pending stuck:Running/0 main:PodInitializing/0 debug:Error(1)/0")
}

func TestEditingAnImageRestartsOnlyThatContainerWhateverThePolicy(t *testing.T) {
	newSim(t, "restartPolicy: Never, containers: [{name: a, image: x}, {name: b}]", nil).until(sec).did("").
		edit(func(pod *v1.Pod) { pod.Spec.Containers[0].Image = "y" }).until(5*sec).
		did("Stop Start", "1s Stop a DefinitionChanged", "1s Start a Exited").shows("Running Ready a:Running/1 b:Running/0")
}

func TestAPostStartHookHoldsBackTheContainerAndThoseAfterIt(t *testing.T) {
	newSim(t, "containers: [{name: a}, {name: b}]", scripts{"a": {postStart: 5 * sec}}).
		until(4*sec).shows("Pending a:ContainerCreating/0 b:ContainerCreating/0").
		until(6*sec).did("Start", "0s Start a FirstRun", "5s Start b FirstRun")
}

func TestAFailedPostStartHookKillsTheContainer(t *testing.T) {
	newSim(t, oneMain, scripts{"main": {fails: PostStartHookError, stopsIn: sec}}).until(5*sec/2).
		did("Start Stop", "0s Start main FirstRun", "0s Stop main FailedPostStartHook", "1s Start main Exited", "1s Stop main FailedPostStartHook").
		shows("Running main:PostStartHookError/1").until(5 * sec).shows("Running main:CrashLoopBackOff/1")
}

func TestANewAgentDisturbsNothing(t *testing.T) {
	s := newSim(t, "containers: [{name: web, readinessProbe: {periodSeconds: 5, failureThreshold: 3}, startupProbe: {periodSeconds: 1}}]", nil).until(10 * sec)
	s.scripts = scripts{"web": {probe: passesAfter(time.Hour)}}
	s.did("").restartAgent().until(11 * sec).did("RunSandbox Start Stop").shows("Running Ready web:Running/0")

	newSim(t, oneMain, scripts{"main": exits(1, 0)}).until(35*sec).did("").restartAgent().until(80*sec).did("Start", "1m10s Start main Exited")
}

func TestAfterAPowerCutOnlyWhatThePolicyAllowsRunsAgain(t *testing.T) {
	const spec = "containers: [{name: done}, {name: busy}], restartPolicy: "
	newSim(t, spec+"OnFailure", scripts{"done": exits(0, sec)}).until(5 * sec).cutPower().until(6 * sec).
		shows("Running busy:Running/1 done:Completed(0)/0")
	newSim(t, spec+"Never", scripts{"done": exits(0, sec)}).until(5 * sec).did("").cutPower().until(6 * sec).
		did("RunSandbox Start").shows("Failed busy:Error(255)/0 done:Completed(0)/0")
}

func TestRunsThatTheRuntimeLostAreTakenFromTheStatus(t *testing.T) {
	s := newSim(t, "containers: [{name: done}, {name: busy}], restartPolicy: OnFailure", scripts{"done": exits(0, sec)}).until(5 * sec)
	s.sandbox, s.runs = nil, map[string][]*Run{}
	s.restartAgent().until(6 * sec).shows("Running busy:Running/1 done:Completed(0)/0")
	if last := s.status.ContainerStatuses[0].LastTerminationState.Terminated; last.Reason != unknownReason || last.ExitCode != 137 {
		t.Errorf("the lost run is reported as %v", last)
	}
}

func TestResize(t *testing.T) {
	s := newSim(t, `containers: [{name: main, resources: {limits: {cpu: 1, memory: 1Gi}},
		resizePolicy: [{resourceName: memory, restartPolicy: RestartContainer}]}]`, scripts{"main": {stopsIn: 3 * sec}}).until(sec)
	ask := func(name v1.ResourceName, amount string) {
		s.edit(func(pod *v1.Pod) { pod.Spec.Containers[0].Resources.Limits[name] = resource.MustParse(amount) })
	}
	reports := func(cpu, memory string) {
		t.Helper()
		if limits := s.status.ContainerStatuses[0].Resources.Limits; limits.Cpu().String() != cpu || limits.Memory().String() != memory {
			t.Errorf("the status has the limits %v, want %s and %s", limits, cpu, memory)
		}
	}
	ask(v1.ResourceCPU, "2")
	s.Pending = &PendingResize{Reason: v1.PodReasonDeferred, Message: "no room"}
	s.until(2*sec).did("Resize Stop").has(v1.PodResizePending, "True Deferred no room")
	reports("1", "1Gi")
	if !s.restartAgent().WantsResize() {
		t.Error("a new agent takes the deferred resize for granted")
	}
	s.Grant()
	s.until(3*sec).did("Resize Stop", "2s Resize").has(v1.PodResizePending, "").has(v1.PodResizeInProgress, "")
	reports("2", "1Gi")
	ask(v1.ResourceMemory, "2Gi")
	s.Grant()
	s.until(4*sec).has(v1.PodResizeInProgress, "True").
		until(10*sec).did("Resize Stop Start", "3s Stop main ResizeNeedsRestart", "6s Start main Exited").has(v1.PodResizeInProgress, "")
	reports("2", "2Gi")
}

func TestAFailedStartThatIsNotRetriedShowsAsEnded(t *testing.T) {
	newSim(t, "restartPolicy: Never, containers: [{name: bad, image: a}, {name: good, image: a}]", scripts{"bad": {fails: PostStartHookError, stopsIn: time.Hour}}).
		until(time.Minute).shows("Running bad:Error(137)/0 good:Running/0")
}
