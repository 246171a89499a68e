package rehearse

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/internal/disruption"
	"github.com/coracle/coracle/internal/plaintext"
	"github.com/coracle/coracle/internal/scheduler/placement"
	"github.com/coracle/coracle/internal/suggest"
	"github.com/coracle/coracle/internal/view"
)

type ownerKey struct{ kind, namespace, name string }

// cluster is what every trial of one rehearsal starts from. No trial changes it.
type cluster struct {
	*view.View
	snapshot *placement.Snapshot
	nodes    map[string]*corev1.Node
	pods     []*corev1.Pod
	owners   map[ownerKey]metav1.Object
	// These are by namespace.
	services map[string][]*corev1.Service
	budgets  map[string][]*policyv1.PodDisruptionBudget
	quotas   map[string][]*corev1.ResourceQuota
	// whole is false if something that bears on the verdict could not be read.
	whole bool
}

// read checks that the named nodes exist.
func read(v *view.View, names []string) (*cluster, error) {
	nodes, listed := view.List[*corev1.Node](v, "")
	if !listed {
		return nil, unreadable(v)
	}
	c := &cluster{View: v, nodes: map[string]*corev1.Node{}, owners: map[ownerKey]metav1.Object{}}
	for _, node := range nodes {
		c.nodes[node.Name] = node
	}
	for _, name := range names {
		if c.nodes[name] == nil {
			return nil, fmt.Errorf("there is no node %q%s", name, cmp.Or(suggest.Hint(name, view.Names(nodes)), "; there are "+plaintext.Some(view.Names(nodes))))
		}
	}
	c.snapshot, c.whole = v.Snapshot()
	if c.pods, listed = view.List[*corev1.Pod](v, ""); !listed {
		return nil, unreadable(v)
	}
	c.services, c.budgets, c.quotas = byNamespace[*corev1.Service](c), byNamespace[*policyv1.PodDisruptionBudget](c), byNamespace[*corev1.ResourceQuota](c)
	for _, read := range []func(*cluster){
		readOwners[*appsv1.ReplicaSet], readOwners[*corev1.ReplicationController], readOwners[*appsv1.StatefulSet],
		readOwners[*appsv1.Deployment], readOwners[*appsv1.DaemonSet], readOwners[*batchv1.Job],
	} {
		read(c)
	}
	return c, nil
}

func unreadable(v *view.View) error {
	return errors.New("read the cluster: " + strings.Join(v.Gaps(), "; "))
}

func list[T view.Object](c *cluster) []T {
	all, listed := view.List[T](c.View, "")
	c.whole = c.whole && listed
	return all
}

func byNamespace[T view.Object](c *cluster) map[string][]T {
	grouped := map[string][]T{}
	for _, obj := range list[T](c) {
		grouped[obj.GetNamespace()] = append(grouped[obj.GetNamespace()], obj)
	}
	return grouped
}

func readOwners[T view.Object](c *cluster) {
	for _, obj := range list[T](c) {
		c.owners[ownerKey{view.KindOf[T](), obj.GetNamespace(), obj.GetName()}] = obj
	}
}

// modelled says whether a controller is of a kind whose behaviour is known.
func modelled(ref *metav1.OwnerReference) bool {
	return disruption.BuiltIn(ref) && ref.Kind != "Deployment" ||
		ref.APIVersion == "apps/v1" && ref.Kind == "DaemonSet" || ref.APIVersion == "batch/v1" && ref.Kind == "Job"
}

// controllerOf returns a pod's controller if it is modelled, exists and is not being deleted.
func (c *cluster) controllerOf(pod *corev1.Pod) metav1.Object {
	if ref := metav1.GetControllerOfNoCopy(pod); ref != nil && modelled(ref) {
		if owner := c.owners[ownerKey{ref.Kind, pod.Namespace, ref.Name}]; owner != nil && owner.GetUID() == ref.UID && owner.GetDeletionTimestamp() == nil {
			return owner
		}
	}
	return nil
}

// workloads sizes a budget's workloads. For a kind that is not built in, it goes by what the budget's controller found.
func (c *cluster) workloads(budget *policyv1.PodDisruptionBudget) disruption.Workloads {
	return func(namespace string, owner *metav1.OwnerReference) (*disruption.Workload, error) {
		if disruption.BuiltIn(owner) {
			return disruption.Resolve(owner, func(kind, name string) metav1.Object { return c.owners[ownerKey{kind, namespace, name}] }), nil
		}
		if allowed := meta.FindStatusCondition(budget.Status.Conditions, policyv1.DisruptionAllowedCondition); allowed != nil && allowed.Reason == policyv1.SyncFailedReason {
			return nil, errors.New(allowed.Message)
		}
		return &disruption.Workload{Replicas: budget.Status.ExpectedPods}, nil
	}
}
