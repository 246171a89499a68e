package job

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	pt "github.com/coracle/coracle/internal/controller/podtest"
)

// world carries out plans. A deleted pod goes once it has lost its finalizer.
type world struct {
	State
	plan    Plan
	created []time.Duration
}

func newWorld(change func(*batchv1.JobSpec)) *world {
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: "job"}, Spec: batchv1.JobSpec{Parallelism: new(int32(1)), Completions: new(int32(1)), BackoffLimit: new(int32(6))}}
	change(&job.Spec)
	return &world{State: State{Job: job, Now: pt.Now}}
}

func indexed(spec *batchv1.JobSpec, count int32) {
	spec.CompletionMode, spec.Completions, spec.Parallelism = new(batchv1.IndexedCompletion), &count, &count
}

// sync makes each write of a plan only while alive says so.
func (w *world) sync(alive func() bool) {
	if Finished(w.Job) != nil || !alive() {
		return
	}
	w.plan = Decide(w.State)
	w.Job.Status, w.Past = w.plan.Status, new(w.plan.Streak)
	do := func(pods []*corev1.Pod, write func(*corev1.Pod)) bool {
		return !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
			if !alive() {
				w.Past = nil
				return true
			}
			write(pod)
			return false
		})
	}
	_ = do(w.plan.Release, func(pod *corev1.Pod) { pod.Finalizers = nil }) && do(w.plan.Delete, pt.Deleted) && do(w.plan.Create, func(pod *corev1.Pod) {
		pod.Name = strconv.Itoa(len(w.created))
		pod.UID, w.Pods, w.created = types.UID(pod.Name), append(w.Pods, pod), append(w.created, w.Now.Sub(pt.Now))
	})
	w.Pods = slices.DeleteFunc(w.Pods, func(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil && !tracked(pod) })
}

func (w *world) exit(pod *corev1.Pod, code int) {
	pod.Status.Phase = corev1.PodFailed
	if code == 0 {
		pod.Status.Phase = corev1.PodSucceeded
	}
	ended := &corev1.ContainerStateTerminated{ExitCode: int32(code), FinishedAt: metav1.NewTime(w.Now)}
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "main", State: corev1.ContainerState{Terminated: ended}}}
}

// run ends each pod with the code that exit gives for its name and index. With -1 it runs on.
func (w *world) run(exit func(name, index string) int) {
	for range 100 {
		before := w.Job.Status.DeepCopy()
		w.sync(func() bool { return true })
		idle := len(w.plan.Create)+len(w.plan.Release)+len(w.plan.Delete) == 0 && before.String() == w.Job.Status.String()
		for _, pod := range w.Pods {
			if code := exit(pod.Name, pod.Annotations[batchv1.JobCompletionIndexAnnotation]); pod.Status.Phase == "" && code >= 0 {
				w.exit(pod, code)
			}
		}
		if idle && !w.plan.WakeAt.IsZero() {
			w.Now = w.plan.WakeAt
		}
	}
}

func (w *world) String() string {
	s, outcome := w.Job.Status, "running"
	if final := Finished(w.Job); final != nil {
		outcome = final.Reason
	}
	return fmt.Sprintf("%s active=%d succeeded=%d failed=%d created=%v", outcome, s.Active, s.Succeeded, s.Failed, w.created)
}

func TestOutcomes(t *testing.T) {
	type spec = batchv1.JobSpec
	always := func(code int) func(string, string) int { return func(string, string) int { return code } }
	byName := func(codes map[string]int) func(string, string) int {
		return func(name, _ string) int { return codes[name] }
	}
	byIndex := func(codes map[string]int) func(string, string) int {
		return func(_, index string) int { return codes[index] }
	}
	onSeven := func(s *spec, action batchv1.PodFailurePolicyAction) {
		s.PodFailurePolicy = &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{{
			Action: action, OnExitCodes: &batchv1.PodFailurePolicyOnExitCodesRequirement{Operator: batchv1.PodFailurePolicyOnExitCodesOpIn, Values: []int32{7}},
		}}}
	}
	for name, test := range map[string]struct {
		change func(*spec)
		exit   func(name, index string) int
		want   string
	}{
		"the back-off doubles": {func(s *spec) { s.BackoffLimit = new(int32(3)) }, always(1),
			"BackoffLimitExceeded active=0 succeeded=0 failed=4 created=[0s 10s 30s 1m10s]"},
		"a success resets it": {func(s *spec) { s.Completions = new(int32(2)) }, byName(map[string]int{"0": 1, "1": 1, "3": 1}),
			"CompletionsReached active=0 succeeded=2 failed=3 created=[0s 10s 30s 30s 40s]"},
		"a work queue waits for the others": {func(s *spec) { s.Completions, s.Parallelism = nil, new(int32(3)) }, byName(map[string]int{"1": 1, "2": -1}),
			"running active=1 succeeded=1 failed=1 created=[0s 0s 0s]"},
		"a deadline fails running pods": {func(s *spec) { s.ActiveDeadlineSeconds = new(int64(5)) }, always(-1),
			"DeadlineExceeded active=0 succeeded=0 failed=1 created=[0s]"},
		"a vast deadline is not in the past": {func(s *spec) { s.ActiveDeadlineSeconds = new(int64(1) << 62) }, always(0),
			"CompletionsReached active=0 succeeded=1 failed=0 created=[0s]"},
		"a policy fails the Job": {func(s *spec) { onSeven(s, batchv1.PodFailurePolicyActionFailJob) }, byName(map[string]int{"0": 1, "1": 7}),
			"PodFailurePolicy active=0 succeeded=0 failed=2 created=[0s 10s]"},
		"a policy ignores a failure": {func(s *spec) { onSeven(s, batchv1.PodFailurePolicyActionIgnore); s.BackoffLimit = new(int32(0)) }, byName(map[string]int{"0": 7}),
			"CompletionsReached active=0 succeeded=1 failed=0 created=[0s 10s]"},
		"each index has its own limit": {func(s *spec) { indexed(s, 2); s.BackoffLimitPerIndex = new(int32(2)) }, byIndex(map[string]int{"1": 1}),
			"FailedIndexes active=0 succeeded=1 failed=3 created=[0s 0s 10s 30s]"},
		"too many indexes fail": {func(s *spec) {
			indexed(s, 2)
			onSeven(s, batchv1.PodFailurePolicyActionFailIndex)
			s.BackoffLimitPerIndex, s.MaxFailedIndexes = new(int32(2)), new(int32(0))
		}, byIndex(map[string]int{"0": 7, "1": -1}), "MaxFailedIndexesExceeded active=0 succeeded=0 failed=2 created=[0s 0s]"},
		"a success policy stops the rest": {func(s *spec) {
			indexed(s, 3)
			s.SuccessPolicy = &batchv1.SuccessPolicy{Rules: []batchv1.SuccessPolicyRule{{SucceededIndexes: new("1-2"), SucceededCount: new(int32(1))}}}
		}, byIndex(map[string]int{"0": -1, "1": -1}), "SuccessPolicy active=0 succeeded=1 failed=0 created=[0s 0s 0s]"},
	} {
		w := newWorld(test.change)
		if w.run(test.exit); w.String() != test.want {
			t.Errorf("%s:\n got %s\nwant %s", name, w, test.want)
		}
	}
}

func TestSuspensionIsNoFailure(t *testing.T) {
	w := newWorld(func(*batchv1.JobSpec) {})
	runOn := func(string, string) int { return -1 }
	w.run(runOn)
	w.Job.Spec.Suspend = new(true)
	if w.run(runOn); w.String() != "running active=0 succeeded=0 failed=0 created=[0s]" || w.plan.Hold != Suspended {
		t.Fatalf("suspended: %s, hold %q", w, w.plan.Hold)
	}
	w.Job.Spec.Suspend, w.Now = nil, pt.Now.Add(time.Hour)
	if w.run(runOn); w.Job.Status.Active != 1 || !w.Job.Status.StartTime.Time.Equal(w.Now) {
		t.Errorf("resumed: %s, started at %v", w, w.Job.Status.StartTime)
	}
}

func TestADeletedNamespaceFreesTheLastFailureOfAnIndex(t *testing.T) {
	w := newWorld(func(s *batchv1.JobSpec) { indexed(s, 1); s.BackoffLimitPerIndex = new(int32(3)) })
	alive := func() bool { return true }
	w.sync(alive)
	w.exit(w.Pods[0], 1)
	pt.Deleted(w.Pods[0])
	if w.sync(alive); len(w.Pods) != 1 {
		t.Fatalf("the failed pod did not wait for its successor: %s", w)
	}
	w.NamespaceDeleted = true
	if w.run(func(string, string) int { return -1 }); len(w.Pods) != 0 {
		t.Errorf("%d pods hold the namespace up: %s", len(w.Pods), w)
	}
}

func TestRestartsInPlaceCount(t *testing.T) {
	w := newWorld(func(s *batchv1.JobSpec) { s.Template.Spec.RestartPolicy = corev1.RestartPolicyOnFailure })
	for restarts, want := range map[int32]Hold{5: "", 6: Ending} {
		w.Pods = []*corev1.Pod{pt.Pod("a", func(pod *corev1.Pod) {
			pod.Status.ContainerStatuses = []corev1.ContainerStatus{{RestartCount: restarts}}
		})}
		if got := Decide(w.State).Hold; got != want {
			t.Errorf("after %d restarts the hold is %q, want %q", restarts, got, want)
		}
	}
}

// The controller crashes between any two writes, and pods are deleted as soon as they end.
func TestEachPodIsCountedOnce(t *testing.T) {
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		w := newWorld(func(s *batchv1.JobSpec) {
			if s.Completions = new(int32(8)); seed%2 == 0 {
				indexed(s, 8)
			}
			s.Parallelism, s.BackoffLimit = new(int32(3)), new(int32(1000))
		})
		var failed int32
		for step := 0; step < 5000 && Finished(w.Job) == nil; step++ {
			w.Now = w.Now.Add(time.Minute)
			w.sync(func() bool { return random.IntN(3) > 0 })
			running := slices.DeleteFunc(slices.Clone(w.Pods), func(pod *corev1.Pod) bool { return pod.Status.Phase != "" })
			if len(running) > 3 {
				t.Fatalf("seed %d: %d pods run at once", seed, len(running))
			}
			if len(running) > 0 {
				pod, code := running[random.IntN(len(running))], random.IntN(2)
				w.exit(pod, code)
				if failed += int32(code); random.IntN(2) == 0 {
					pt.Deleted(pod)
				}
			}
		}
		if s := w.Job.Status; Finished(w.Job) == nil || s.Succeeded != 8 || s.Failed != failed || len(w.created) != 8+int(failed) {
			t.Fatalf("seed %d: %d pods failed, but: %s", seed, failed, w)
		}
	}
}

func TestIndexes(t *testing.T) {
	for text, want := range map[string]string{"": "", "0,1": "0,1", "2,0,1,5": "0-2,5", "1-3,3-6,8-20": "1-6,8,9", "x,4-2,-1,7": "7"} {
		if got := parseIndexes(text, 10).String(); got != want {
			t.Errorf("%q reads as %q, want %q", text, got, want)
		}
	}
	if got := parseIndexes("0-4,8", 10).overlap(parseIndexes("1,3-9", 10)); got != 4 {
		t.Errorf("the overlap is %d, want 4", got)
	}
}
