package job

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/controller"
	"github.com/coracle/coracle/internal/controller/owned"
	"github.com/coracle/coracle/internal/journal"
	"github.com/coracle/coracle/internal/timescale"
	"github.com/coracle/coracle/internal/timing"
)

// longestRefusal bounds the back-off after a refused request, as upstream does
// for Jobs alone: they often queue behind a quota.
const longestRefusal = time.Minute

type runner struct {
	*owned.Controller[*batchv1.Job]
	client     kubernetes.Interface
	pods       owned.Pods[*batchv1.Job]
	namespaces corelisters.NamespaceLister
	scale      timescale.Scale
	// streaks maps an unfinished Job's key to its memory.
	streaks sync.Map
}

type memory struct {
	job    types.UID
	streak Streak
}

// New makes the Job controller.
func New(env controller.Env) controller.Controller {
	namespaces := env.Informers.Core().V1().Namespaces()
	c := &runner{client: env.Client, namespaces: namespaces.Lister(), scale: env.TimeScale}
	c.Controller = owned.NewController(env, owned.Config[*batchv1.Job]{
		Component: "job-controller",
		Kind:      batchv1.SchemeGroupVersion.WithKind("Job"),
		Informer:  env.Informers.Batch().V1().Jobs().Informer(),
		Client:    func(ns string) owned.StatusClient[*batchv1.Job] { return env.Client.BatchV1().Jobs(ns) },
		Selector:  func(job *batchv1.Job) labels.Selector { return owned.Selector(job.Spec.Selector) },
		Sync:      c.sync,
		Forget:    func(key controller.Key) { c.streaks.Delete(key) },
	})
	c.pods = owned.OwnPods(env, c.Controller)
	c.Await(namespaces.Informer())
	return c
}

// ManagedElsewhere reports whether a Job names another controller to run it.
func ManagedElsewhere(job *batchv1.Job) bool {
	return ptr.Deref(job.Spec.ManagedBy, batchv1.JobControllerName) != batchv1.JobControllerName
}

func (c *runner) sync(ctx context.Context, job *batchv1.Job) (wakeAt time.Time, err error) {
	key := controller.KeyOf(job)
	if Finished(job) != nil {
		c.streaks.Delete(key)
		return c.expire(ctx, job)
	}
	if ManagedElsewhere(job) {
		return time.Time{}, nil
	}
	state := State{Job: job, TimeScale: c.scale, Now: time.Now()}
	if namespace, err := c.namespaces.Get(job.Namespace); err == nil {
		state.NamespaceDeleted = namespace.DeletionTimestamp != nil
	}
	if state.Pods, err = c.pods.Claim(ctx, job); err != nil {
		return time.Time{}, err
	}
	if known, found := c.streaks.Load(key); found && known.(*memory).job == job.UID {
		state.Past = &known.(*memory).streak
	}
	plan := Decide(state)
	updated := *job
	updated.Status = plan.Status
	// No finalizer may go before the status that counts its pod is stored.
	if err := c.Report(ctx, job, &updated); err != nil {
		return time.Time{}, err
	}
	c.streaks.Store(key, &memory{job.UID, plan.Streak})
	c.announce(job, &updated)
	if err := c.apply(ctx, job, plan); err != nil {
		return timing.Sooner(plan.WakeAt, time.Now().Add(longestRefusal)), err
	}
	return plan.WakeAt, nil
}

func (c *runner) apply(ctx context.Context, job *batchv1.Job, plan Plan) error {
	err := owned.Each(slices.Concat(plan.Release, plan.Track), func(pod *corev1.Pod) error {
		patched, err := setTracked(ctx, c.client, pod, !tracked(pod))
		if apierrors.IsNotFound(err) {
			return nil
		}
		c.pods.NoteWrite(job, patched, err)
		return err
	})
	if err != nil {
		return fmt.Errorf("change the finalizers of the pods of Job %s: %w", job.Name, err)
	}
	for _, pod := range plan.Delete {
		c.Journal.Decided(pod, journal.Dismissed, dismissal(plan))
	}
	return errors.Join(c.pods.DeleteAll(ctx, job, plan.Delete), c.pods.CreateAll(ctx, job, plan.Create))
}

func dismissal(plan Plan) string {
	if plan.Hold == Suspended {
		return "The Job was suspended."
	}
	if plan.Hold == Ending {
		return "The Job was ending: " + plan.Status.Conditions[len(plan.Status.Conditions)-1].Message + "."
	}
	return "The Job had more pods than it could use."
}

// announce gives each change of the Job's conditions its event.
func (c *runner) announce(was, job *batchv1.Job) {
	wasSuspended, suspended := condition(&was.Status, batchv1.JobSuspended) != nil, condition(&job.Status, batchv1.JobSuspended) != nil
	if suspended && !wasSuspended {
		c.Events.Event(job, corev1.EventTypeNormal, "Suspended", "Job suspended")
	} else if wasSuspended && !suspended {
		c.Events.Event(job, corev1.EventTypeNormal, "Resumed", "Job resumed")
	}
	switch final := Finished(job); {
	case final == nil:
	case final.Type == batchv1.JobComplete:
		c.Events.Event(job, corev1.EventTypeNormal, "Completed", "Job completed")
	default:
		c.Events.Event(job, corev1.EventTypeWarning, final.Reason, final.Message)
	}
}

// Expiry returns when a Job is deleted by its time to live, or zero if it has none running.
func Expiry(job *batchv1.Job) time.Time {
	final := Finished(job)
	if final == nil || job.Spec.TTLSecondsAfterFinished == nil {
		return time.Time{}
	}
	return timing.After(final.LastTransitionTime.Time, int64(*job.Spec.TTLSecondsAfterFinished))
}

func (c *runner) expire(ctx context.Context, job *batchv1.Job) (time.Time, error) {
	expiry := Expiry(job)
	if expiry.IsZero() || job.DeletionTimestamp != nil {
		return time.Time{}, nil
	}
	if time.Now().Before(expiry) {
		return expiry, nil
	}
	// The version guards against a time to live that has just been raised.
	return time.Time{}, controller.IgnoreNotFound(c.client.BatchV1().Jobs(job.Namespace).Delete(ctx, job.Name, metav1.DeleteOptions{
		Preconditions:     &metav1.Preconditions{UID: &job.UID, ResourceVersion: &job.ResourceVersion},
		PropagationPolicy: ptr.To(metav1.DeletePropagationForeground),
	}))
}
