package lifecycle

import (
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/internal/agent/probe"
	"github.com/coracle/coracle/internal/podstatus"
)

func failsAt(seconds ...int) scripts {
	return scripts{"main": {probe: func(_ probe.Type, now time.Duration) probe.Outcome {
		if slices.Contains(seconds, int(now/sec)) {
			return probe.Failure
		}
		return probe.Success
	}}}
}

func TestOnlyFailuresInARowRestartAContainer(t *testing.T) {
	newSim(t, "containers: [{name: main, livenessProbe: {periodSeconds: 1, failureThreshold: 3}}]", failsAt(1, 2, 4, 5, 7, 8, 9)).
		until(20*sec).did("Stop", "9s Stop main LivenessProbeFailed").shows("Running Ready main:Running/1")
}

func TestInitialDelaysCountFromEachStart(t *testing.T) {
	newSim(t, "containers: [{name: main, livenessProbe: {initialDelaySeconds: 12, periodSeconds: 5, failureThreshold: 1}}]", failsAt(20)).
		until(36*sec).did("Check", "15s Check main Liveness", "20s Check main Liveness", "35s Check main Liveness")
	newSim(t, "containers: [{name: main, readinessProbe: {initialDelaySeconds: 3, periodSeconds: 10}}]", nil).
		until(2*sec).shows("Running main:Running/0").until(14*sec).did("Check", "3s Check main Readiness", "13s Check main Readiness")
}

// A 1.34 kubelet restarted the same pod after 12, 21, 42 and 51 seconds.
func TestBackOffAfterFailedProbesCountsFromTheExitBefore(t *testing.T) {
	newSim(t, "containers: [{name: main, livenessProbe: {periodSeconds: 3, failureThreshold: 3}}]", scripts{"main": {probe: passesAfter(time.Hour), stopsIn: 2 * sec}}).
		until(70*sec).did("Start", "0s Start main FirstRun", "11s Start main Exited", "20s Start main Exited", "39s Start main Exited", "50s Start main Exited").
		shows("Running main:CrashLoopBackOff/4")
}

func TestAFailedProbeObeysThePolicyAndItsOwnGracePeriod(t *testing.T) {
	const spec = "containers: [{name: main, startupProbe: {periodSeconds: 1, failureThreshold: 2, terminationGracePeriodSeconds: 4}}]"
	newSim(t, spec+", restartPolicy: Never", scripts{"main": {probe: passesAfter(time.Hour), stopsIn: time.Hour}}).until(time.Minute).
		did("Stop Release", "2s Stop main StartupProbeFailed", "6s Release PodEnding").shows("Failed main:Error(137)/0")
	newSim(t, spec+", restartPolicy: OnFailure", failsAt(1, 2)).until(time.Minute).shows("Running Ready main:Running/1")
}

func TestAStartupProbeHoldsTheOthersBack(t *testing.T) {
	newSim(t, `containers: [{name: main, startupProbe: {periodSeconds: 2, failureThreshold: 9},
		livenessProbe: {periodSeconds: 3, failureThreshold: 1}, readinessProbe: {periodSeconds: 9}}]`, scripts{"main": {probe: passesAfter(3 * sec)}}).
		until(8*sec).did("Check", "2s Check main Startup", "4s Check main Startup", "4s Check main Readiness", "6s Check main Liveness")
}

func TestReadinessThresholds(t *testing.T) {
	const unready = "False ContainersNotReady containers with unready status: [main]"
	s := newSim(t, "containers: [{name: main, readinessProbe: {periodSeconds: 1, successThreshold: 2, failureThreshold: 2}}]", failsAt(3, 5, 6, 8))
	for second, want := range []string{unready, "True", "True", "True", "True", "True", unready, unready, unready, unready, "True"} {
		s.until(time.Duration(second)*sec).has(v1.PodReady, want)
	}
	s.until(time.Minute).did("Stop")
	if since := podstatus.Condition(&s.status, v1.PodReady).LastTransitionTime.Sub(epoch); since != 10*sec {
		t.Errorf("the pod is ready since %v", since)
	}
}

func TestAServerThatListensWithinASecondIsReadyWithoutAFailure(t *testing.T) {
	s := newSim(t, "containers: [{name: main, readinessProbe: {periodSeconds: 10}}]", scripts{"main": {probe: passesAfter(100 * time.Millisecond)}}).
		until(200 * time.Millisecond).shows("Running Ready main:Running/0")
	if totals := s.Probes()[0].Totals; totals != (probe.Totals{Successful: 1}) {
		t.Errorf("the record has %+v", totals)
	}
}

func TestAnAttemptThatCannotBeMadeCountsForNothing(t *testing.T) {
	newSim(t, "containers: [{name: main, livenessProbe: {periodSeconds: 1, failureThreshold: 1}}]",
		scripts{"main": {probe: func(probe.Type, time.Duration) probe.Outcome { return probe.Unknown }}}).until(time.Minute).did("Stop")
}

func TestOnlyReadinessIsProbedDuringTermination(t *testing.T) {
	newSim(t, "containers: [{name: main, livenessProbe: {periodSeconds: 1}, readinessProbe: {periodSeconds: 4, failureThreshold: 1}}]",
		scripts{"main": {stopsIn: 6 * sec, probe: failsAt(4)["main"].probe}}).until(0).did("").delete(30).
		until(5*sec).did("Check", "4s Check main Readiness").shows("Running main:Running/0")
}

func TestTheRecordIsBoundedAndSaysWhenTheNextAttemptIsDue(t *testing.T) {
	s := newSim(t, "containers: [{name: main, livenessProbe: {periodSeconds: 2, failureThreshold: 3}}]", failsAt(98, 100)).until(101 * sec)
	record := s.Probes()[0]
	if len(record.Attempts) != 10 || record.Attempts[9].At != epoch.Add(100*sec) || record.Failures != 2 ||
		record.Totals != (probe.Totals{Successful: 48, Failed: 2}) || record.NextDue != epoch.Add(102*sec) {
		t.Errorf("the record is %+v", record)
	}
	if due := s.delete(30).until(102 * sec).Probes()[0].NextDue; !due.IsZero() {
		t.Errorf("a stopped container's probe is due at %v", due)
	}
}

func TestReadinessGates(t *testing.T) {
	set := func(status v1.ConditionStatus) func(*v1.Pod) {
		return func(pod *v1.Pod) {
			podstatus.SetCondition(&pod.Status, v1.PodCondition{Type: "x/lb", Status: status}, epoch)
		}
	}
	newSim(t, oneMain+", readinessGates: [{conditionType: x/lb}]", nil).until(0).has(v1.ContainersReady, "True").
		has(v1.PodReady, `False ReadinessGatesNotReady corresponding condition of pod readiness gate "x/lb" does not exist.`).
		edit(set(v1.ConditionFalse)).until(0).
		has(v1.PodReady, `False ReadinessGatesNotReady the status of pod readiness gate "x/lb" is not "True", but False`).
		edit(set(v1.ConditionTrue)).until(0).has(v1.PodReady, "True").has("x/lb", "True")
}
