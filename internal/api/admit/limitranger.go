package admit

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/client-go/informers"
	corelisters "k8s.io/client-go/listers/core/v1"
	resourcehelpers "k8s.io/component-helpers/resource"
)

type limitRanges struct{ lister corelisters.LimitRangeLister }

// limitRanger gives containers a namespace's default resources, and holds pods and claims to its bounds.
func limitRanger(factory informers.SharedInformerFactory) plugin {
	l := limitRanges{factory.Core().V1().LimitRanges().Lister()}
	return plugin{
		mutate:   []handler{on("", l.setDefaults, admission.Create)},
		validate: []handler{on("", l.checkPod, admission.Create), on("resize", l.checkPod, admission.Update), onWrite(l.checkClaim)},
	}
}

// items returns a namespace's limits of one type, in the order of their LimitRanges' names.
func (l limitRanges) items(r request, limitType corev1.LimitType) (items []corev1.LimitRangeItem) {
	ranges, _ := l.lister.LimitRanges(r.GetNamespace()).List(labels.Everything()) // a cache cannot fail
	slices.SortFunc(ranges, func(a, b *corev1.LimitRange) int { return strings.Compare(a.Name, b.Name) })
	for _, limitRange := range ranges {
		for _, item := range limitRange.Spec.Limits {
			if item.Type == limitType {
				items = append(items, item)
			}
		}
	}
	return items
}

func (l limitRanges) setDefaults(_ context.Context, r request, pod *corev1.Pod) error {
	var notes []string
	set := func(item corev1.LimitRangeItem, what string, containers []corev1.Container) {
		for i := range containers {
			c := &containers[i]
			if names := fillResources(&c.Resources.Requests, item.DefaultRequest); names != "" {
				notes = append(notes, fmt.Sprintf("%s request for %s %s", names, what, c.Name))
			}
			if names := fillResources(&c.Resources.Limits, item.Default); names != "" {
				notes = append(notes, fmt.Sprintf("%s limit for %s %s", names, what, c.Name))
			}
		}
	}
	for _, item := range l.items(r, corev1.LimitTypeContainer) {
		set(item, "container", pod.Spec.Containers)
		set(item, "init container", pod.Spec.InitContainers)
	}
	if len(notes) > 0 {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, "kubernetes.io/limit-ranger", "LimitRanger plugin set: "+strings.Join(notes, "; "))
	}
	return nil
}

// fillResources adds the defaults that a list lacks, and names them.
func fillResources(list *corev1.ResourceList, defaults corev1.ResourceList) string {
	var names []string
	for _, name := range slices.Sorted(maps.Keys(defaults)) {
		if _, ok := (*list)[name]; ok {
			continue
		}
		if *list == nil {
			*list = corev1.ResourceList{}
		}
		(*list)[name] = defaults[name].DeepCopy()
		names = append(names, string(name))
	}
	return strings.Join(names, ", ")
}

func (l limitRanges) checkPod(_ context.Context, r request, pod *corev1.Pod) error {
	var errs []error
	for _, item := range l.items(r, corev1.LimitTypeContainer) {
		for _, container := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
			errs = append(errs, breaches(item, container.Resources.Requests, container.Resources.Limits)...)
		}
	}
	for _, item := range l.items(r, corev1.LimitTypePod) {
		options := resourcehelpers.PodResourcesOptions{ExcludeOverhead: true}
		errs = append(errs, breaches(item, resourcehelpers.PodRequests(pod, options), resourcehelpers.PodLimits(pod, options))...)
	}
	return utilerrors.NewAggregate(errs)
}

func (l limitRanges) checkClaim(_ context.Context, r request, claim *corev1.PersistentVolumeClaim) error {
	if claim.DeletionTimestamp != nil {
		return nil // so that its finalizers can be removed
	}
	var errs []error
	for _, item := range l.items(r, corev1.LimitTypePersistentVolumeClaim) {
		errs = append(errs, breaches(item, claim.Spec.Resources.Requests, nil)...)
	}
	return utilerrors.NewAggregate(errs)
}

// amount is a request or a limit, which may be missing.
type amount struct {
	what  string
	value resource.Quantity
	set   bool
}

func amountOf(what string, list corev1.ResourceList, name corev1.ResourceName) amount {
	value, set := list[name]
	return amount{what, value, set}
}

// breaches has a nil for each bound that holds.
func breaches(item corev1.LimitRangeItem, requests, limits corev1.ResourceList) (errs []error) {
	each := func(bounds corev1.ResourceList, check func(name corev1.ResourceName, bound resource.Quantity, request, limit amount) error) {
		for _, name := range slices.Sorted(maps.Keys(bounds)) {
			errs = append(errs, check(name, bounds[name], amountOf("request", requests, name), amountOf("limit", limits, name)))
		}
	}
	each(item.Min, func(name corev1.ResourceName, bound resource.Quantity, request, limit amount) error {
		return beyond(fmt.Sprintf("minimum %s usage per %s is %s", name, item.Type, &bound), bound, -1, request, limit)
	})
	each(item.Max, func(name corev1.ResourceName, bound resource.Quantity, request, limit amount) error {
		if item.Type == corev1.LimitTypePersistentVolumeClaim {
			limit = request
		}
		return beyond(fmt.Sprintf("maximum %s usage per %s is %s", name, item.Type, &bound), bound, +1, limit, request)
	})
	each(item.MaxLimitRequestRatio, func(name corev1.ResourceName, bound resource.Quantity, request, limit amount) error {
		return overRatio(fmt.Sprintf("%s max limit to request ratio per %s is %s", name, item.Type, &bound), bound, request, limit)
	})
	return errs
}

// beyond checks that needed is set, and that neither amount is on the wrong side of the bound.
func beyond(rule string, bound resource.Quantity, wrongSide int, needed, other amount) error {
	if !needed.set {
		return fmt.Errorf("%s.  No %s is specified", rule, needed.what)
	}
	for _, a := range []amount{needed, other} {
		if a.set && a.value.Cmp(bound) == wrongSide {
			return fmt.Errorf("%s, but %s is %s", rule, a.what, &a.value)
		}
	}
	return nil
}

func overRatio(rule string, bound resource.Quantity, request, limit amount) error {
	for _, a := range []amount{request, limit} {
		if a.value.IsZero() {
			return fmt.Errorf("%s, but no %s is specified or %[2]s is 0", rule, a.what)
		}
	}
	if ratio := float64(limit.value.MilliValue()) / float64(request.value.MilliValue()); ratio*1000 > float64(bound.MilliValue()) {
		return fmt.Errorf("%s, but provided ratio is %f", rule, ratio)
	}
	return nil
}
