package statefulset

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/controller"
	"github.com/coracle/coracle/internal/controller/history"
	"github.com/coracle/coracle/internal/controller/owned"
	"github.com/coracle/coracle/internal/journal"
	"github.com/coracle/coracle/internal/podstatus"
)

const hashLabel = "controller.kubernetes.io/hash"

var kind = appsv1.SchemeGroupVersion.WithKind("StatefulSet")

type keeper struct {
	*owned.Controller[*appsv1.StatefulSet]
	client  kubernetes.Interface
	pods    owned.Pods[*appsv1.StatefulSet]
	claims  *owned.Children[*appsv1.StatefulSet, *corev1.PersistentVolumeClaim]
	history *history.Keeper[*appsv1.StatefulSet]
}

// New makes the StatefulSet controller.
func New(env controller.Env) controller.Controller {
	c := &keeper{client: env.Client}
	c.Controller = owned.NewController(env, owned.Config[*appsv1.StatefulSet]{
		Component: "statefulset-controller",
		Kind:      kind,
		Informer:  env.Informers.Apps().V1().StatefulSets().Informer(),
		Client:    func(ns string) owned.StatusClient[*appsv1.StatefulSet] { return env.Client.AppsV1().StatefulSets(ns) },
		Selector:  func(set *appsv1.StatefulSet) labels.Selector { return owned.Selector(set.Spec.Selector) },
		Sync:      c.sync,
	})
	c.pods = owned.OwnPods(env, c.Controller)
	c.pods.Member = func(set *appsv1.StatefulSet, pod *corev1.Pod) bool { return ordinalOf(set, pod) >= 0 }
	c.history = history.NewKeeper(env, c.Controller, hashLabel)
	claims := env.Informers.Core().V1().PersistentVolumeClaims().Informer()
	c.claims = owned.Own(c.Controller, claims, func(ns string) owned.Client[*corev1.PersistentVolumeClaim] {
		return env.Client.CoreV1().PersistentVolumeClaims(ns)
	})
	controller.Watch(c.Loop, claims, c.claimChanged)
	return c
}

func (c *keeper) sync(ctx context.Context, set *appsv1.StatefulSet) (time.Time, error) {
	if set.DeletionTimestamp != nil {
		return time.Time{}, nil
	}
	revisions, err := c.history.Record(ctx, set, &set.Spec.Template, set.Status.CollisionCount)
	if err != nil {
		return time.Time{}, owned.UnlessNamespaceTerminating(err)
	}
	state := State{Set: set, Update: Revision{revisions.Latest.Name, &set.Spec.Template}, Now: time.Now()}
	if state.Current, err = current(state, revisions); err != nil {
		return time.Time{}, err
	}
	if state.Pods, err = c.pods.Claim(ctx, set); err != nil {
		return time.Time{}, err
	}
	plan := Decide(state)
	plan.Status.CollisionCount = ptr.To(ptr.Deref(revisions.Collisions, 0))
	updated := *set
	updated.Status = plan.Status
	return plan.WakeAt, errors.Join(
		owned.UnlessNamespaceTerminating(c.apply(ctx, state, plan)),
		c.Report(ctx, set, &updated),
		c.history.Prune(ctx, set, revisions, set.Spec.RevisionHistoryLimit, func(revision *appsv1.ControllerRevision) bool {
			return revision.Name == state.Current.Name ||
				slices.ContainsFunc(state.Pods, func(pod *corev1.Pod) bool { return revisionOf(pod) == revision.Name })
		}),
	)
}

// current returns the revision that the status names, or the latest if there is none such.
func current(s State, revisions history.History) (Revision, error) {
	for _, revision := range revisions.Older {
		if revision.Name == s.Set.Status.CurrentRevision {
			template, err := history.Template(revision)
			return Revision{revision.Name, template}, err
		}
	}
	return s.Update, nil
}

func (c *keeper) apply(ctx context.Context, s State, plan Plan) error {
	// Claims get their owners first: once a pod has gone, its claims can no longer be tied to it.
	for _, pod := range s.Pods {
		if err := c.mend(ctx, s.Set, pod); err != nil {
			return err
		}
	}
	return errors.Join(
		owned.SlowStart(plan.Create, func(pod *corev1.Pod) error {
			err := c.createClaims(ctx, s.Set, pod)
			if err == nil {
				_, err = c.pods.Create(ctx, s.Set, pod)
			}
			return c.record(s.Set, "Create", pod, err)
		}),
		owned.Each(plan.Delete, func(removal Removal) error {
			switch removal.Why {
			case Outdated:
				c.Journal.Decided(removal.Pod, journal.RolledOver, "")
			case ScaledDown:
				c.Journal.Decided(removal.Pod, journal.ScaledDown, "Its ordinal was outside the set's range.")
			}
			return c.record(s.Set, "Delete", removal.Pod, c.pods.Delete(ctx, s.Set, removal.Pod))
		}),
	)
}

// mend restores a member's identity labels and its claims.
func (c *keeper) mend(ctx context.Context, set *appsv1.StatefulSet, pod *corev1.Pod) error {
	identity := identityLabels(set, ordinalOf(set, pod))
	if podstatus.Active(pod) && !labels.SelectorFromValidatedSet(identity).Matches(labels.Set(pod.Labels)) {
		_, err := c.pods.PatchMetadata(ctx, set, pod, map[string]any{"labels": identity})
		if err := c.record(set, "Update", pod, err); err != nil {
			return err
		}
	}
	if podstatus.Active(pod) && pod.Status.Phase == corev1.PodPending {
		if err := c.createClaims(ctx, set, pod); err != nil {
			return err
		}
	}
	return c.applyRetention(ctx, set, pod)
}

// record gives the outcome of a request for a pod its event, and returns the error.
func (c *keeper) record(set *appsv1.StatefulSet, request string, pod *corev1.Pod, err error) error {
	verb := strings.ToLower(request)
	if err == nil {
		c.Events.Eventf(set, corev1.EventTypeNormal, "Successful"+request, "%s Pod %s in StatefulSet %s successful", verb, pod.Name, set.Name)
		return nil
	}
	if !apierrors.IsAlreadyExists(err) && owned.UnlessNamespaceTerminating(err) != nil {
		c.Events.Eventf(set, corev1.EventTypeWarning, "Failed"+request, "%s Pod %s in StatefulSet %s failed error: %v", verb, pod.Name, set.Name, err)
	}
	return fmt.Errorf("%s pod %s: %w", verb, pod.Name, err)
}
