package lifecycle

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"github.com/coracle/coracle/internal/agent/probe"
	"github.com/coracle/coracle/internal/podstatus"
	"github.com/coracle/coracle/internal/timing"
)

// script is how one container behaves in a sim.
type script struct {
	// lives are how long its runs last, the last one repeating. None means for ever.
	lives []time.Duration
	code  int32
	// stopsIn is how long it takes to obey its stop signal, and preStop how long that hook takes.
	stopsIn, preStop time.Duration
	// postStart is how long that hook takes.
	postStart time.Duration
	// fails is why it cannot be started, if it cannot.
	fails Reason
	// probe answers an attempt. Nil means success.
	probe func(kind probe.Type, now time.Duration) probe.Outcome
}

func exits(code int32, lives ...time.Duration) *script { return &script{code: code, lives: lives} }

// sim plays the worker and the runtime around one State, on a clock of its own.
type sim struct {
	*State
	t       *testing.T
	now     time.Time
	scripts map[string]*script
	// mountErr is what a Mount fails with.
	mountErr error

	sandbox *Sandbox
	runs    map[string][]*Run
	timers  []timer
	status  v1.PodStatus
	log     []string
}

type timer struct {
	at time.Time
	do func()
}

var epoch = time.Unix(1_800_000_000, 0)

// newSim takes a pod's spec in YAML, without its outer braces.
func newSim(t *testing.T, spec string, scripts map[string]*script) *sim {
	pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "p", Namespace: "ns", UID: "u"}, Spec: v1.PodSpec{RestartPolicy: v1.RestartPolicyAlways}}
	if err := yaml.UnmarshalStrict([]byte("{"+strings.ReplaceAll(spec, "\t", " ")+"}"), &pod.Spec); err != nil {
		t.Fatal(err)
	}
	return &sim{State: New(pod, "10.0.0.1", 0, epoch), t: t, now: epoch, scripts: scripts, runs: map[string][]*Run{}}
}

func (s *sim) script(name string) *script {
	if script := s.scripts[name]; script != nil {
		return script
	}
	return &script{}
}

func (s *sim) after(d time.Duration, do func()) { s.timers = append(s.timers, timer{s.now.Add(d), do}) }

// until runs the clock to d after the epoch.
func (s *sim) until(d time.Duration) *sim {
	for end, steps := epoch.Add(d), 0; ; steps++ {
		if steps > 100_000 {
			s.t.Fatalf("the plan never settles: %v", s.log[len(s.log)-5:])
		}
		next := s.step()
		slices.SortStableFunc(s.timers, func(a, b timer) int { return a.at.Compare(b.at) })
		if len(s.timers) > 0 && !s.timers[0].at.After(end) && (next.IsZero() || !s.timers[0].at.After(next)) {
			first := s.timers[0]
			s.now, s.timers = first.at, s.timers[1:]
			first.do()
		} else if !next.IsZero() && !next.After(end) {
			s.now = next
		} else {
			s.now = end
			return s
		}
	}
}

// step decides once, and returns when to decide again.
func (s *sim) step() time.Time {
	copies := map[string][]*Run{}
	for name, runs := range s.runs {
		for _, run := range runs {
			copies[name] = append(copies[name], ptr.To(*run))
		}
	}
	for name, stale := range s.Observe(s.sandbox, copies, s.now) {
		s.runs[name] = s.runs[name][len(stale):]
	}
	plan := Decide(s.State, s.now)
	for _, action := range plan.Actions {
		s.Begin(action, s.now)
		s.log = append(s.log, strings.Join(strings.Fields(fmt.Sprint(s.now.Sub(epoch), " ", action.Do, " ", action.Container, " ", action.Why, action.Probe)), " "))
		s.act(action)
	}
	if len(plan.Actions) > 0 {
		return s.now
	}
	s.status = Status(s.State, &s.status, s.now)
	s.edit(func(pod *v1.Pod) { pod.Status = s.status })
	return plan.WakeAt
}

func (s *sim) act(action Action) {
	script, result := s.script(action.Container), Result{Pod: s.Allocated()}
	finishIn := func(d time.Duration) { s.after(d, func() { s.Finish(action, result, s.now) }) }
	switch action.Do {
	case Mount:
		result.Err = s.mountErr
		finishIn(0)
	case RunSandbox:
		s.sandbox = &Sandbox{ID: fmt.Sprint("sandbox", s.now.Sub(epoch)), Ready: true, IP: "10.1.0.2"}
		finishIn(0)
	case Start:
		if script.fails == "" || script.fails == PostStartHookError {
			s.start(action, script)
		}
		if script.fails != "" {
			result.Err = &Waiting{Reason: script.fails, Message: "boom"}
		}
		finishIn(script.postStart)
	case Check:
		attempt := probe.Attempt{At: s.now, ContainerID: s.Container(action.Container).Current.ID, Result: probe.Result{Outcome: probe.Success}}
		if script.probe != nil {
			attempt.Outcome = script.probe(action.Probe, s.now.Sub(epoch))
		}
		s.after(0, func() { s.Checked(action, attempt) })
	case Stop:
		result.RunID = s.latest(action.Container).ID
		finishIn(script.preStop)
	case Signal:
		run, code, wait := s.latest(action.Container), int32(0), script.stopsIn
		if limit := timing.Seconds(action.Timeout(s.now)); wait > limit {
			code, wait = 137, limit
		}
		result.RunID = run.ID
		s.after(wait, func() { s.exit(run, code) })
		finishIn(wait)
	case Release:
		if s.sandbox != nil {
			s.sandbox = &Sandbox{ID: s.sandbox.ID}
		}
		finishIn(0)
	case Resize:
		finishIn(0)
	}
}

func (s *sim) latest(name string) *Run { return s.runs[name][len(s.runs[name])-1] }

func (s *sim) start(action Action, script *script) {
	c := s.Container(action.Container)
	run := &Run{
		ID: fmt.Sprint(c.Spec.Name, c.NextAttempt()), Sandbox: s.sandbox.ID, Attempt: c.NextAttempt(), Streak: action.Streak,
		SpecImage: c.Spec.Image, StartedAt: s.now,
	}
	s.runs[c.Spec.Name] = append(s.runs[c.Spec.Name], run)
	if len(script.lives) > 0 {
		s.after(script.lives[min(int(run.Attempt), len(script.lives)-1)], func() { s.exit(run, script.code) })
	}
}

func (s *sim) exit(run *Run, code int32) {
	if !run.Exited {
		run.Exited, run.FinishedAt, run.ExitCode, run.Reason = true, s.now, code, "Error"
		if code == 0 {
			run.Reason = "Completed"
		}
	}
}

func (s *sim) edit(change func(*v1.Pod)) *sim {
	pod := s.Pod.DeepCopy()
	change(pod)
	s.SetPod(pod)
	return s
}

func (s *sim) delete(grace int64) *sim {
	return s.edit(func(pod *v1.Pod) {
		pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds = &metav1.Time{Time: s.now}, &grace
	})
}

// restartAgent forgets all but what the API and the runtime hold.
func (s *sim) restartAgent() *sim {
	s.State = New(s.Pod, s.HostIP, s.Scale, s.now)
	return s
}

func (s *sim) cutPower() *sim {
	s.sandbox, s.timers = &Sandbox{ID: s.sandbox.ID}, nil
	for name := range s.runs {
		s.exit(s.latest(name), 255)
	}
	return s.restartAgent()
}

// did checks the actions with these verbs since the last call.
func (s *sim) did(verbs string, want ...string) *sim {
	s.t.Helper()
	var got []string
	for _, line := range s.log {
		if slices.Contains(strings.Fields(verbs), strings.Fields(line)[1]) {
			got = append(got, line)
		}
	}
	s.log = nil
	if diff := cmp.Diff(want, got); diff != "" {
		s.t.Errorf("actions until %v (-want +got):\n%s", s.now.Sub(epoch), diff)
	}
	return s
}

// shows checks the phase, readiness and reason, and each container's state and restart count.
func (s *sim) shows(want string) *sim {
	s.t.Helper()
	words := []string{string(s.status.Phase), s.status.Reason}
	if podstatus.Ready(s.Pod) {
		words = append(words, "Ready")
	}
	for _, c := range slices.Concat(s.status.InitContainerStatuses, s.status.ContainerStatuses, s.status.EphemeralContainerStatuses) {
		state := "Running"
		if c.State.Waiting != nil {
			state = c.State.Waiting.Reason
		} else if end := c.State.Terminated; end != nil {
			state = fmt.Sprintf("%s(%d)", end.Reason, end.ExitCode)
		}
		words = append(words, fmt.Sprintf("%s:%s/%d", c.Name, state, c.RestartCount))
	}
	if got := strings.Join(strings.Fields(strings.Join(words, " ")), " "); got != want {
		s.t.Errorf("at %v the pod shows %q, want %q", s.now.Sub(epoch), got, want)
	}
	return s
}

// has checks a condition's status, reason and message. An absent one reads as "".
func (s *sim) has(kind v1.PodConditionType, want string) *sim {
	s.t.Helper()
	got := ""
	if c := podstatus.Condition(&s.status, kind); c != nil {
		got = strings.Join(strings.Fields(fmt.Sprint(c.Status, " ", c.Reason, " ", c.Message)), " ")
	}
	if got != want {
		s.t.Errorf("at %v %s is %q, want %q", s.now.Sub(epoch), kind, got, want)
	}
	return s
}
