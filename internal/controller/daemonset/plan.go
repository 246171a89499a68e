// Package daemonset runs a DaemonSet's pod on each node that fits it.
package daemonset

import (
	"cmp"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/internal/controller/owned"
	"github.com/coracle/coracle/internal/podstatus"
	"github.com/coracle/coracle/internal/timing"
)

// State is what a decision about one DaemonSet rests on.
type State struct {
	Set *appsv1.DaemonSet
	// Hash is that of its latest revision.
	Hash  string
	Nodes []*corev1.Node
	Pods  []*corev1.Pod
	// RetryAt is, for a node where the pod keeps failing, when it may next be replaced.
	RetryAt map[string]time.Time
	Now     time.Time
}

// Reason is why a daemon pod is deleted.
type Reason string

// The reasons for deleting a daemon pod.
const (
	Failed    Reason = "Failed"
	Succeeded Reason = "Succeeded"
	Duplicate Reason = "Duplicate"
	// Misplaced is on a node that no longer fits, or waits for one that is gone.
	Misplaced Reason = "Misplaced"
	Outdated  Reason = "Outdated"
)

// Removal is a pod to delete.
type Removal struct {
	Pod *corev1.Pod
	Why Reason
}

// Plan is what to do about a DaemonSet.
type Plan struct {
	// Create names the nodes that get a pod.
	Create []string
	Delete []Removal
	Status appsv1.DaemonSetStatus
	WakeAt time.Time
}

// site is a node and the set's pods there.
type site struct {
	node string
	fit  Fit
	// pods has the one to keep first.
	pods []*corev1.Pod
	// updated and outdated are the live pod of the latest revision and that of an older one. Either may be nil.
	updated, outdated *corev1.Pod
}

type planner struct {
	State
	Plan
	maxSurge, maxUnavailable int
}

// Decide gives every fitting node one pod and, once they all have, advances a rolling update.
func Decide(s State) Plan {
	p := &planner{State: s}
	sites, homeless := p.survey()
	p.count(sites)
	if s.Set.DeletionTimestamp != nil {
		return p.Plan
	}
	p.resolveLimits()
	for _, pod := range homeless {
		p.remove(pod, Misplaced)
	}
	for _, site := range sites {
		p.tend(site)
	}
	if len(p.Create)+len(p.Delete) == 0 && s.Set.Spec.UpdateStrategy.Type == appsv1.RollingUpdateDaemonSetStrategyType {
		p.roll(sites)
	}
	p.Create, p.Delete = p.Create[:min(len(p.Create), owned.Burst)], p.Delete[:min(len(p.Delete), owned.Burst)]
	return p.Plan
}

// survey sorts pods by node. The homeless wait for a node that is gone; pods bound to one are the pod collector's.
func (p *planner) survey() (sites []*site, homeless []*corev1.Pod) {
	fit, byNode := Fitter(p.Set), make(map[string]*site, len(p.Nodes))
	for _, node := range p.Nodes {
		byNode[node.Name] = &site{node: node.Name, fit: fit(node)}
		sites = append(sites, byNode[node.Name])
	}
	slices.SortFunc(sites, func(a, b *site) int { return cmp.Compare(a.node, b.node) })
	for _, pod := range p.Pods {
		switch site := byNode[nodeOf(pod)]; {
		case podstatus.Finished(pod) && pod.DeletionTimestamp != nil:
		case site != nil:
			site.pods = append(site.pods, pod)
		case pod.Spec.NodeName == "":
			homeless = append(homeless, pod)
		}
	}
	for _, site := range sites {
		slices.SortFunc(site.pods, func(a, b *corev1.Pod) int {
			return cmp.Or(cmp.Compare(b.Spec.NodeName, a.Spec.NodeName), owned.OlderFirst(a, b))
		})
	}
	return sites, homeless
}

func (p *planner) count(sites []*site) {
	status := appsv1.DaemonSetStatus{ObservedGeneration: p.Set.Generation, CollisionCount: p.Set.Status.CollisionCount, Conditions: p.Set.Status.Conditions}
	for _, site := range sites {
		if site.fit == Fits {
			status.DesiredNumberScheduled++
		}
		if len(site.pods) == 0 {
			continue
		}
		if site.fit != Fits {
			status.NumberMisscheduled++
			continue
		}
		status.CurrentNumberScheduled++
		if podstatus.Ready(site.pods[0]) {
			status.NumberReady++
		}
		if p.available(site.pods[0]) {
			status.NumberAvailable++
		}
		if p.isUpdated(site.pods[0]) {
			status.UpdatedNumberScheduled++
		}
	}
	status.NumberUnavailable = status.DesiredNumberScheduled - status.NumberAvailable
	p.Status = status
}

// tend leaves a node with the pods that it should have, whatever their revision.
func (p *planner) tend(site *site) {
	for _, pod := range site.pods {
		slot := &site.outdated
		if p.isUpdated(pod) {
			slot = &site.updated
		}
		switch retryAt := p.RetryAt[site.node]; {
		case site.fit == Evicting || site.fit == NotSelected:
			p.remove(pod, Misplaced)
		case pod.DeletionTimestamp != nil:
		case pod.Status.Phase == corev1.PodFailed && p.Now.Before(retryAt):
			p.WakeAt = timing.Sooner(p.WakeAt, retryAt)
		case pod.Status.Phase == corev1.PodFailed:
			p.remove(pod, Failed)
		case pod.Status.Phase == corev1.PodSucceeded:
			p.remove(pod, Succeeded)
		case *slot != nil || (p.maxSurge == 0 && !site.vacant()):
			p.remove(pod, Duplicate)
		default:
			*slot = pod
		}
	}
	if site.updated != nil && site.outdated != nil && (!podstatus.Ready(site.outdated) || p.available(site.updated)) {
		p.remove(site.outdated, Outdated)
	}
	// Only a set that may surge runs a new pod beside one that is still stopping.
	free := len(site.pods) == 0 || (p.maxSurge > 0 && !slices.ContainsFunc(site.pods, notDeleted))
	if site.fit == Fits && free {
		p.Create = append(p.Create, site.node)
	}
}

func notDeleted(pod *corev1.Pod) bool { return pod.DeletionTimestamp == nil }

func (s *site) vacant() bool { return s.updated == nil && s.outdated == nil }

func (p *planner) remove(pod *corev1.Pod, why Reason) {
	if notDeleted(pod) {
		p.Delete = append(p.Delete, Removal{pod, why})
	}
}

func (p *planner) isUpdated(pod *corev1.Pod) bool {
	return hashOf(pod) == p.Hash
}

func hashOf(obj metav1.Object) string { return obj.GetLabels()[appsv1.DefaultDaemonSetUniqueLabelKey] }

func (p *planner) available(pod *corev1.Pod) bool {
	available, at := podstatus.Available(pod, p.Set.Spec.MinReadySeconds, p.Now)
	p.WakeAt = timing.Sooner(p.WakeAt, at)
	return available
}
