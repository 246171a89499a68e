package deployment

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	deploymentutil "k8s.io/kubectl/pkg/util/deployment"

	pt "github.com/coracle/coracle/internal/controller/podtest"
)

// world carries out plans, and plays the ReplicaSet controller. The pods of the image "bad" never become ready.
type world struct {
	State
	plan    Plan
	scaling []string
	// stopping is whether every empty set still has a pod on its way out.
	stopping bool
}

func newWorld(replicas int32, maxSurge, maxUnavailable string) *world {
	w := &world{State: State{Now: pt.Now, Deployment: &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: "web"},
		Spec: appsv1.DeploymentSpec{
			Replicas: &replicas, Selector: &metav1.LabelSelector{}, ProgressDeadlineSeconds: new(int32(600)),
			Strategy: appsv1.DeploymentStrategy{Type: appsv1.RollingUpdateDeploymentStrategyType, RollingUpdate: &appsv1.RollingUpdateDeployment{
				MaxSurge: new(intstr.Parse(maxSurge)), MaxUnavailable: new(intstr.Parse(maxUnavailable)),
			}},
		},
	}}}
	w.PodsOf = func(*appsv1.ReplicaSet) []*corev1.Pod {
		if w.stopping {
			return []*corev1.Pod{pt.Pod("old", pt.Deleted)}
		}
		return nil
	}
	w.deploy("v1")
	w.scaling = nil
	return w
}

func image(set *appsv1.ReplicaSet) string { return set.Spec.Template.Spec.Containers[0].Image }

func (w *world) setImage(image string) {
	w.Deployment.Spec.Template.Spec.Containers = []corev1.Container{{Image: image}}
}

func (w *world) deploy(image string) {
	w.setImage(image)
	w.settle()
}

func (w *world) sync() {
	w.plan = Decide(w.State)
	w.Deployment = w.plan.Deployment
	changes := w.plan.Update
	if set := w.plan.Create; set != nil {
		w.Now = w.Now.Add(time.Second)
		set.CreationTimestamp = metav1.NewTime(w.Now)
		w.Sets, changes = append(w.Sets, set), append(changes, Change{Set: set})
	}
	for _, change := range changes {
		w.Sets[slices.IndexFunc(w.Sets, func(set *appsv1.ReplicaSet) bool { return set.Name == change.Set.Name })] = change.Set
		if size(change.Set) != change.From {
			w.scaling = append(w.scaling, fmt.Sprintf("%s=%d", image(change.Set), size(change.Set)))
		}
	}
	for _, pruned := range w.plan.Prune {
		w.Sets = slices.DeleteFunc(w.Sets, func(set *appsv1.ReplicaSet) bool { return set.Name == pruned.Name })
	}
}

// replicate makes a set's pods, or deletes them with the unready first.
func replicate(set *appsv1.ReplicaSet) {
	set.Status.Replicas, set.Status.AvailableReplicas = size(set), available(set)
}

func ready(set *appsv1.ReplicaSet) {
	if image(set) != "bad" && set.Status.AvailableReplicas < set.Status.Replicas {
		set.Status.AvailableReplicas++
	}
}

func (w *world) settle() {
	for range 100 {
		if w.sync(); w.plan.Stage == Complete {
			return
		}
		for _, set := range w.Sets {
			replicate(set)
			ready(set)
		}
	}
}

func (w *world) want(t *testing.T, stage Stage, scaling string) {
	t.Helper()
	if got := strings.Join(w.scaling, " "); got != scaling || w.plan.Stage != stage {
		t.Fatalf("scaled %q and is %s, want %q and %s", got, w.plan.Stage, scaling, stage)
	}
	w.scaling = nil
}

func (w *world) wantProgress(t *testing.T, reason string) {
	t.Helper()
	if c := deploymentutil.GetDeploymentCondition(w.Deployment.Status, appsv1.DeploymentProgressing); c == nil || c.Reason != reason {
		t.Fatalf("Progressing is %+v, want the reason %s", c, reason)
	}
}

func TestRollingUpdateSteps(t *testing.T) {
	w := newWorld(3, "25%", "25%")
	w.deploy("v2")
	w.want(t, Complete, "v2=1 v1=2 v2=2 v1=1 v2=3 v1=0")
	w.wantProgress(t, reasonSetAvailable)
}

// Whatever order the syncs, pods and new templates come in, the limits hold and the rollout ends.
func TestLimitsHoldInAnyOrder(t *testing.T) {
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 0))
		limits := []string{"0", "1", "3", "10%", "50%", "100%"}
		w := newWorld(1+random.Int32N(12), limits[random.IntN(6)], limits[random.IntN(6)])
		replicas := *w.Deployment.Spec.Replicas
		surge, unavailable := Fenceposts(w.Deployment)
		for range 300 {
			switch set, n := w.Sets[random.IntN(len(w.Sets))], random.IntN(40); {
			case n == 0:
				w.setImage([]string{"v1", "v2", "v3", "bad"}[random.IntN(4)])
			case n < 15:
				w.sync()
			case n < 25:
				replicate(set)
			default:
				ready(set)
			}
			if pods, up := sum(w.Sets, occupied), sum(w.Sets, available); pods > replicas+surge || up < replicas-unavailable {
				t.Fatalf("seed %d: %d pods, %d available; %d replicas, surge %d, unavailable %d: %v", seed, pods, up, replicas, surge, unavailable, w.scaling)
			}
		}
		if w.deploy("last"); w.plan.Stage != Complete {
			t.Fatalf("seed %d: stuck at %s after %v", seed, w.plan.Stage, w.scaling)
		}
	}
}

// The figures are those of the example in Kubernetes' documentation.
func TestProportionalScaling(t *testing.T) {
	w := newWorld(10, "3", "2")
	w.deploy("bad")
	w.want(t, AwaitingAvailability, "bad=3 v1=8 bad=5")
	w.Deployment.Spec.Replicas = new(int32(15))
	w.sync()
	w.want(t, Resizing, "v1=11 bad=7")
	w.Deployment.Spec.Replicas = new(int32(0))
	w.settle()
	w.want(t, Complete, "v1=0 bad=0")
}

func TestProgressDeadline(t *testing.T) {
	w := newWorld(2, "1", "0")
	w.deploy("bad")
	w.wantProgress(t, reasonSetUpdated)
	deadline := w.plan.WakeAt
	if left := deadline.Sub(w.Now); left < 600*time.Second || left > 601*time.Second {
		t.Fatalf("the deadline is %v away", left)
	}
	w.Now = deadline
	w.sync()
	w.wantProgress(t, reasonTimedOut)
	w.deploy("v2")
	w.wantProgress(t, reasonSetAvailable)
}

func TestPauseHoldsTheRolloutButNotScaling(t *testing.T) {
	w := newWorld(1, "1", "0")
	w.Deployment.Spec.Paused, w.Deployment.Spec.Replicas = true, new(int32(2))
	w.deploy("v2")
	w.want(t, Paused, "v1=2")
	w.wantProgress(t, reasonPaused)
	w.Deployment.Spec.Paused = false
	w.settle()
	w.want(t, Complete, "v2=1 v1=1 v2=2 v1=0")
}

func TestRecreateWaitsForOldPods(t *testing.T) {
	w := newWorld(2, "1", "0")
	w.Deployment.Spec.Strategy, w.stopping = appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}, true
	w.deploy("v2")
	w.want(t, AwaitingOldPods, "v1=0")
	w.stopping = false
	w.settle()
	w.want(t, Complete, "v2=2")
}

func TestHistory(t *testing.T) {
	w := newWorld(1, "1", "0")
	w.Deployment.Spec.RevisionHistoryLimit = new(int32(1))
	for _, image := range []string{"v2", "v1", "v3"} {
		w.Deployment.Annotations["kubernetes.io/change-cause"] = "to " + image
		w.deploy(image)
	}
	var got []string
	for _, set := range w.Sets {
		got = append(got, fmt.Sprintf("%s %d (%s) %s", image(set), revision(set), set.Annotations[deploymentutil.RevisionHistoryAnnotation], set.Annotations["kubernetes.io/change-cause"]))
	}
	if want := []string{"v1 3 (1) to v1", "v3 4 () to v3"}; !slices.Equal(got, want) || w.Deployment.Annotations[deploymentutil.RevisionAnnotation] != "4" {
		t.Errorf("the sets are %q, want %q; the Deployment has %v", got, want, w.Deployment.Annotations)
	}
}
