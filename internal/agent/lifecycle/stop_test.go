package lifecycle

import (
	"errors"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

func TestTheGracePeriodCoversTheHookAndTheSignal(t *testing.T) {
	for name, c := range map[string]struct {
		script script
		want   []string
		shows  string
	}{
		"obedient":     {script{preStop: 4 * sec, stopsIn: sec}, []string{"4s Signal main", "5s Release PodEnding"}, "Succeeded main:Completed(0)/0"},
		"deaf":         {script{preStop: 4 * sec, stopsIn: time.Hour}, []string{"4s Signal main", "10s Release PodEnding"}, "Failed main:Error(137)/0"},
		"endless hook": {script{preStop: time.Hour, stopsIn: time.Hour}, []string{"10s Signal main", "12s Release PodEnding"}, "Failed main:Error(137)/0"},
	} {
		t.Run(name, func(t *testing.T) {
			newSim(t, oneMain, scripts{"main": &c.script}).until(0).delete(10).
				until(3*sec).shows("Running Ready main:Running/0").
				until(time.Minute).did("Signal Release", c.want...).shows(c.shows)
		})
	}
}

func TestAShorterGracePeriodOrForcedDeletionCutsTheWaitShort(t *testing.T) {
	deaf := scripts{"main": {stopsIn: time.Hour}}
	newSim(t, oneMain, deaf).until(0).delete(600).until(5*sec).delete(3).until(time.Minute).
		did("Stop Signal Release", "0s Stop main PodEnding", "0s Signal main", "5s Signal main", "8s Release PodEnding")

	s := newSim(t, oneMain, scripts{"main": {preStop: time.Hour, stopsIn: time.Hour}}).until(0).delete(600).until(5 * sec)
	s.Gone = true
	s.until(time.Minute).did("Signal Release", "5s Signal main", "7s Release PodEnding")
}

func TestSidecarsStopLastAndInReverse(t *testing.T) {
	const spec = oneMain + ", initContainers: [{name: a, restartPolicy: Always}, {name: b, restartPolicy: Always}]"
	newSim(t, spec, scripts{"main": {stopsIn: 3 * sec}, "b": {stopsIn: sec}}).until(0).delete(30).until(time.Minute).did("Stop Signal",
		"0s Stop a PodEnding", "0s Stop b PodEnding", "0s Stop main PodEnding", "0s Signal main", "3s Signal b", "4s Signal a")
	newSim(t, spec, scripts{"main": {preStop: time.Hour, stopsIn: time.Hour}}).until(0).delete(5).until(time.Minute).did("Signal",
		"5s Signal a", "5s Signal b", "5s Signal main")
}

func TestAPodIsNotFinishedWhileItsSidecarRuns(t *testing.T) {
	newSim(t, oneMain+", restartPolicy: Never, initContainers: [{name: side, restartPolicy: Always}]",
		scripts{"main": exits(0, sec), "side": {stopsIn: time.Hour}}).
		until(30*sec).shows("Running side:Running/0 main:Completed(0)/0").has(v1.PodReady, "False PodCompleted").
		until(31 * sec).shows("Succeeded side:Error(137)/0 main:Completed(0)/0")
}

func TestDeletingAPodThatNeverStarted(t *testing.T) {
	s := newSim(t, oneMain, nil)
	s.mountErr = errors.New("no such secret")
	s.until(sec).delete(30).until(sec).shows("Failed main:ContainerStatusUnknown(137)/0")
}

func TestTheDeadlineFailsAPodEvenIfItExitsCleanly(t *testing.T) {
	newSim(t, oneMain+", activeDeadlineSeconds: 8", scripts{"main": {stopsIn: 2 * sec}}).until(5*sec).restartAgent().
		until(9*sec).did("Expire", "8s Expire DeadlineExceeded").shows("Running main:Running/0").has(v1.PodReady, "False PodFailed").
		until(time.Minute).shows("Failed DeadlineExceeded main:Completed(0)/0")
}

func TestHugePeriodsDoNotOverflow(t *testing.T) {
	newSim(t, oneMain+", activeDeadlineSeconds: 9000000000000000000", scripts{"main": {stopsIn: time.Hour}}).
		until(sec).delete(1 << 62).until(time.Minute).shows("Running Ready main:Running/0")
}

func TestTheNodesVerdicts(t *testing.T) {
	s := newSim(t, oneMain, scripts{"main": {stopsIn: time.Hour}}).until(0)
	s.End(Ending{Reason: Evicted, Message: "low on memory", Grace: ptr.To(5 * sec), Disruption: true})
	s.until(time.Minute).did("Release", "5s Release PodEnding").shows("Failed Evicted main:Error(137)/0").
		has(v1.DisruptionTarget, "True TerminationByKubelet low on memory").
		restartAgent().until(time.Hour).did("Start").shows("Failed Evicted main:Error(137)/0")

	s = newSim(t, oneMain, nil).until(0)
	s.End(Ending{Reason: Terminated})
	s.until(sec).shows("Succeeded Terminated main:Completed(0)/0")

	s = newSim(t, oneMain, nil)
	s.End(Ending{Reason: "OutOfcpu", Rejected: true})
	s.until(sec).did("Mount RunSandbox Start").shows("Failed OutOfcpu")

	s = newSim(t, oneMain+", restartPolicy: Never", scripts{"main": exits(0, 0)}).until(sec)
	if s.End(Ending{Reason: Evicted}) {
		t.Error("a pod that had succeeded was evicted")
	}
}
