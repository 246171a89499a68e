package deploymentconfig

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	osappsv1 "github.com/openshift/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	pt "github.com/coracle/coracle/internal/controller/podtest"
	"github.com/coracle/coracle/internal/dcrollout"
)

// world carries out plans. The pods of the image "bad" never become available.
type world struct {
	State
	t      *testing.T
	wakeAt time.Time
}

func newWorld(t *testing.T, strategy osappsv1.DeploymentStrategyType) *world {
	w := &world{t: t, State: State{Now: pt.Now, PodsOf: func(*replicationController) []*corev1.Pod { return nil }, Config: &config{
		ObjectMeta: metav1.ObjectMeta{Name: "web"},
		Spec: osappsv1.DeploymentConfigSpec{
			Replicas: 2, Triggers: osappsv1.DeploymentTriggerPolicies{{Type: osappsv1.DeploymentTriggerOnConfigChange}},
			Strategy: osappsv1.DeploymentStrategy{Type: strategy, RollingParams: &osappsv1.RollingDeploymentStrategyParams{MaxSurge: new(intstr.FromInt32(1))}},
		},
	}}}
	w.deploy("v1", "web-1 Complete 2")
	return w
}

func (w *world) deploy(image, want string) {
	w.t.Helper()
	w.Config.Spec.Template = &corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{Image: image}}}}
	w.settle(want)
}

func (w *world) settle(want string) {
	w.t.Helper()
	for range 20 {
		plan, err := Decide(w.State)
		if err != nil {
			w.t.Fatal(err)
		}
		w.Config.Status, w.wakeAt = plan.Status, plan.WakeAt
		for _, change := range plan.Update {
			*change.From = *change.To
		}
		if plan.Create != nil {
			w.Rollouts = append(w.Rollouts, plan.Create)
		}
		for _, pruned := range plan.Prune {
			w.Rollouts = slices.DeleteFunc(w.Rollouts, func(rc *replicationController) bool { return rc.Name == pruned.Name })
		}
		for _, rc := range w.Rollouts {
			if rc.Status.Replicas = size(rc); rc.Spec.Template.Spec.Containers[0].Image != "bad" {
				rc.Status.AvailableReplicas = size(rc)
			}
		}
	}
	var got []string
	for _, rc := range w.Rollouts {
		got = append(got, fmt.Sprintf("%s %s %d", rc.Name, dcrollout.Phase(rc), size(rc)))
	}
	if got := strings.Join(got, ", "); got != want {
		w.t.Fatalf("the rollouts are %q, want %q", got, want)
	}
}

func TestEachStrategyLogsItsSteps(t *testing.T) {
	for strategy, want := range map[osappsv1.DeploymentStrategyType]string{
		osappsv1.DeploymentStrategyTypeRecreate: "--> Scaling web-1 down to zero\n--> Scaling web-2 to 2\n--> Success\n",
		osappsv1.DeploymentStrategyTypeRolling: `--> Scaling up web-2 from 0 to 2, scaling down web-1 from 2 to 0
    Scaling web-2 up to 1
    Scaling web-1 down to 1
    Scaling web-2 up to 2
    Scaling web-1 down to 0
--> Success
`,
	} {
		w := newWorld(t, strategy)
		w.deploy("v2", "web-1 Complete 0, web-2 Complete 2")
		if got := w.Rollouts[1].Annotations[dcrollout.LogAnnotation]; got != want {
			t.Errorf("%s logged:\n%s", strategy, got)
		}
	}
}

func TestTimeoutGoesBackToTheLastGoodVersion(t *testing.T) {
	w := newWorld(t, osappsv1.DeploymentStrategyTypeRecreate)
	w.deploy("bad", "web-1 Complete 0, web-2 Running 2")
	if want := pt.Now.Add(10 * time.Minute); !w.wakeAt.Equal(want) {
		t.Fatalf("it times out at %v, want %v", w.wakeAt, want)
	}
	w.Now, w.Config.Spec.RevisionHistoryLimit = w.wakeAt, new(int32(0))
	w.settle("web-1 Complete 2, web-2 Failed 0")
	if got := w.Config.Status.Conditions[1].Reason; got != string(osappsv1.ProgressDeadlineExceededReason) {
		t.Errorf("the reason is %q", got)
	}
	w.deploy("v3", "web-3 Complete 2")
}

func TestNewerVersionCancelsARunningOne(t *testing.T) {
	w := newWorld(t, osappsv1.DeploymentStrategyTypeRolling)
	w.deploy("bad", "web-1 Complete 2, web-2 Running 1")
	w.deploy("v3", "web-1 Complete 0, web-2 Failed 0, web-3 Complete 2")
}

func TestPauseHoldsTheTriggerButNotScaling(t *testing.T) {
	w := newWorld(t, osappsv1.DeploymentStrategyTypeRolling)
	w.Config.Spec.Paused, w.Config.Spec.Replicas = true, 3
	w.deploy("v2", "web-1 Complete 3")
	w.Config.Spec.Paused, w.Config.Spec.Test = false, true
	w.settle("web-1 Complete 0, web-2 Complete 0")
}
