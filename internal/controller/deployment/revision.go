package deployment

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	deploymentutil "k8s.io/kubectl/pkg/util/deployment"

	"github.com/coracle/coracle/internal/controller/owned"
)

// maxHistoryLength bounds the annotation that lists a set's earlier revisions.
const maxHistoryLength = 2000

func number(set *appsv1.ReplicaSet, annotation string) (n int64, found bool) {
	n, err := strconv.ParseInt(set.Annotations[annotation], 10, 64)
	if err != nil {
		return 0, false
	}
	return n, true
}

func revision(set *appsv1.ReplicaSet) int64 {
	n, _ := number(set, deploymentutil.RevisionAnnotation)
	return n
}

// createCurrent adds an empty set for the Deployment's template.
func (r *rollout) createCurrent() {
	d := r.Deployment
	hash := owned.TemplateHash(&d.Spec.Template, d.Status.CollisionCount)
	unique := labels.Set{appsv1.DefaultDeploymentUniqueLabelKey: hash}
	template, selector := d.Spec.Template.DeepCopy(), d.Spec.Selector.DeepCopy()
	template.Labels = labels.Merge(template.Labels, unique)
	selector.MatchLabels = labels.Merge(selector.MatchLabels, unique)
	r.created, r.current = true, &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: d.Namespace, Name: owned.HashedName(d.Name, hash), Labels: maps.Clone(template.Labels)},
		Spec:       appsv1.ReplicaSetSpec{Selector: selector, Template: *template},
	}
	r.scale(r.current, 0)
	r.setProgress(corev1.ConditionTrue, reasonNewSetCreated, fmt.Sprintf("Created new replica set %q", r.current.Name))
	r.refreshCurrent()
}

// refreshCurrent gives the current set the newest revision and the Deployment's annotations.
func (r *rollout) refreshCurrent() {
	d, set := r.Deployment, r.current
	for key, value := range d.Annotations {
		if inherited(key) {
			metav1.SetMetaDataAnnotation(&set.ObjectMeta, key, value)
		}
	}
	set.Spec.MinReadySeconds = d.Spec.MinReadySeconds
	next := int64(1)
	for _, old := range r.old {
		next = max(next, revision(old)+1)
	}
	if was := revision(set); was < next {
		if was > 0 {
			set.Annotations[deploymentutil.RevisionHistoryAnnotation] = extendHistory(set.Annotations[deploymentutil.RevisionHistoryAnnotation], was)
		}
		metav1.SetMetaDataAnnotation(&set.ObjectMeta, deploymentutil.RevisionAnnotation, strconv.FormatInt(next, 10))
	}
	metav1.SetMetaDataAnnotation(&d.ObjectMeta, deploymentutil.RevisionAnnotation, set.Annotations[deploymentutil.RevisionAnnotation])
	if r.progress() == nil {
		r.setProgress(corev1.ConditionTrue, reasonFoundNewSet, fmt.Sprintf("Found new replica set %q", set.Name))
	}
}

func inherited(annotation string) bool {
	switch annotation {
	case corev1.LastAppliedConfigAnnotation, appsv1.DeprecatedRollbackTo,
		deploymentutil.RevisionAnnotation, deploymentutil.RevisionHistoryAnnotation,
		deploymentutil.DesiredReplicasAnnotation, deploymentutil.MaxReplicasAnnotation:
		return false
	}
	return true
}

func extendHistory(history string, revision int64) string {
	history = strings.TrimPrefix(history+","+strconv.FormatInt(revision, 10), ",")
	for len(history) > maxHistoryLength {
		_, history, _ = strings.Cut(history, ",")
	}
	return history
}

// beyondHistory returns the empty sets that are older than the revision history limit allows.
func (r *rollout) beyondHistory() []*appsv1.ReplicaSet {
	limit := r.Deployment.Spec.RevisionHistoryLimit
	sets := slices.DeleteFunc(slices.Clone(r.old), func(set *appsv1.ReplicaSet) bool { return set.DeletionTimestamp != nil })
	if limit == nil || len(sets) <= int(*limit) {
		return nil
	}
	slices.SortStableFunc(sets, func(a, b *appsv1.ReplicaSet) int { return cmp.Compare(revision(a), revision(b)) })
	return slices.DeleteFunc(sets[:len(sets)-int(*limit)], func(set *appsv1.ReplicaSet) bool {
		return occupied(set) > 0 || set.Status.ObservedGeneration < set.Generation
	})
}
