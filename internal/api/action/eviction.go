package action

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/util/dryrun"

	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/disruption"
	"github.com/coracle/coracle/internal/podstatus"
)

type evictor struct {
	pods, budgets           *kind.Store
	podStatus, budgetStatus rest.Updater
}

func (e evictor) evict(ctx context.Context, eviction *policyv1.Eviction, request *metav1.CreateOptions) (runtime.Object, error) {
	options, err := deleteOptions(eviction, request)
	if err != nil {
		return nil, err
	}
	// Each lost race is another writer's progress, so this ends.
	for ctx.Err() == nil {
		if lostRace, err := e.try(ctx, eviction.Name, options.DeepCopy()); !lostRace {
			return success(), err
		}
	}
	return nil, apierrors.NewTimeoutError(fmt.Sprintf("couldn't evict pod %q due to conflicts", eviction.Name), 10)
}

func deleteOptions(eviction *policyv1.Eviction, request *metav1.CreateOptions) (*metav1.DeleteOptions, error) {
	options := eviction.DeleteOptions
	if options == nil {
		options = &metav1.DeleteOptions{}
	}
	if len(options.DryRun) == 0 {
		options.DryRun = request.DryRun
	} else if len(request.DryRun) > 0 && !slices.Equal(options.DryRun, request.DryRun) {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("Non-matching dry-run options in request and content: %v and %v", request.DryRun, options.DryRun))
	}
	if errs := metavalidation.ValidateDeleteOptions(options); len(errs) > 0 {
		return nil, apierrors.NewInvalid(schema.GroupKind{Group: metav1.GroupName, Kind: "DeleteOptions"}, "", errs)
	}
	if options.Preconditions == nil {
		options.Preconditions = &metav1.Preconditions{}
	}
	return options, nil
}

// try decides on what is stored now, and acts on condition that it is unchanged.
func (e evictor) try(ctx context.Context, name string, options *metav1.DeleteOptions) (lostRace bool, err error) {
	pod, err := get[*corev1.Pod](ctx, e.pods, name)
	if err != nil {
		return false, err
	}
	if err := (*storage.Preconditions)(options.Preconditions).Check(name, pod); err != nil {
		return false, apierrors.NewConflict(corev1.Resource("pods"), name, err)
	}
	verdict, err := e.decide(ctx, pod)
	if err != nil {
		return false, err
	}
	options.Preconditions.UID = &pod.UID
	switch verdict.Reason {
	case disruption.NotRunning, disruption.Unhealthy:
		options.Preconditions.ResourceVersion = &pod.ResourceVersion
		err := e.remove(ctx, name, options)
		return apierrors.IsConflict(err), err
	case disruption.WithinBudget:
		if err := update(ctx, e.budgetStatus, disruption.Spend(verdict.Budgets[0], name, time.Now()), options.DryRun); err != nil {
			return apierrors.IsConflict(err) || apierrors.IsNotFound(err), err
		}
	}
	return false, e.remove(ctx, name, options)
}

func (e evictor) decide(ctx context.Context, pod *corev1.Pod) (disruption.Verdict, error) {
	list, err := e.budgets.List(ctx, nil)
	if err != nil {
		return disruption.Verdict{}, err
	}
	var budgets []*policyv1.PodDisruptionBudget
	for _, budget := range list.(*policyv1.PodDisruptionBudgetList).Items {
		budgets = append(budgets, &budget)
	}
	verdict := disruption.Decide(pod, budgets)
	return verdict, verdict.Err()
}

// remove says on the pod why it is going, and deletes it.
func (e evictor) remove(ctx context.Context, name string, options *metav1.DeleteOptions) error {
	if !dryrun.IsDryRun(options.DryRun) {
		mark := func(_ context.Context, _, stored runtime.Object) (runtime.Object, error) {
			pod := stored.DeepCopyObject().(*corev1.Pod)
			if err := (*storage.Preconditions)(options.Preconditions).Check(name, pod); err != nil {
				return nil, apierrors.NewConflict(corev1.Resource("pods"), name, err)
			}
			podstatus.SetCondition(&pod.Status, corev1.PodCondition{
				Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: "EvictionByEvictionAPI", Message: "Eviction API: evicting",
			}, time.Now())
			return pod, nil
		}
		marked, _, err := e.podStatus.Update(ctx, name, rest.DefaultUpdatedObjectInfo(nil, mark),
			rest.ValidateAllObjectFunc, rest.ValidateAllObjectUpdateFunc, false, &metav1.UpdateOptions{})
		if err != nil {
			return err
		}
		if options.Preconditions.ResourceVersion != nil {
			options.Preconditions.ResourceVersion = &marked.(*corev1.Pod).ResourceVersion
		}
	}
	_, _, err := e.pods.Delete(ctx, name, rest.ValidateAllObjectFunc, options)
	return err
}

func update(ctx context.Context, store rest.Updater, obj kind.Object, dryRun []string) error {
	_, _, err := store.Update(ctx, obj.GetName(), rest.DefaultUpdatedObjectInfo(obj),
		rest.ValidateAllObjectFunc, rest.ValidateAllObjectUpdateFunc, false, &metav1.UpdateOptions{DryRun: dryRun})
	return err
}
