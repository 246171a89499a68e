package owned

import (
	"cmp"
	"math/bits"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/internal/podrefs"
	"github.com/coracle/coracle/internal/podstatus"
)

// Criterion is a ground for deleting one pod before another.
type Criterion string

// The criteria of a scale-down, from the weightiest.
const (
	Unscheduled  Criterion = "Unscheduled"
	NotRunning   Criterion = "NotRunning"
	NotReady     Criterion = "NotReady"
	DeletionCost Criterion = "DeletionCost"
	CrowdedNode  Criterion = "CrowdedNode"
	ReadyLatest  Criterion = "ReadyLatest"
	MoreRestarts Criterion = "MoreRestarts"
	Newest       Criterion = "Newest"
	// Tied means that the pods were alike, and the lower UID went.
	Tied Criterion = "Tied"
)

// Sentence says why a pod was picked by this criterion. It is empty for no criterion.
func (c Criterion) Sentence() string {
	because := map[Criterion]string{
		Unscheduled:  "it had no node yet",
		NotRunning:   "it was not running yet",
		NotReady:     "it was not Ready",
		DeletionCost: "its pod-deletion-cost annotation was lower",
		CrowdedNode:  "its node had more of the workload's pods",
		ReadyLatest:  "it had been Ready for less time",
		MoreRestarts: "it had restarted more often",
		Newest:       "it was newer",
		Tied:         "they were alike, and its UID came first",
	}[c]
	if because == "" {
		return ""
	}
	return "It went before the pods that stayed because " + because + "."
}

// DeletionOrder is upstream's order for scaling down.
type DeletionOrder struct {
	Now time.Time
	// OnNode counts the application's active pods on each node.
	OnNode map[string]int
}

// Sorted returns pods with the first to delete first.
func (o DeletionOrder) Sorted(pods []*corev1.Pod) []*corev1.Pod {
	return slices.SortedFunc(slices.Values(pods), func(a, b *corev1.Pod) int {
		order, _ := o.Compare(a, b)
		return order
	})
}

// Compare is negative if a goes before b, and names the criterion that decided.
func (o DeletionOrder) Compare(a, b *corev1.Pod) (int, Criterion) {
	readyA, isReadyA := podstatus.ReadySince(a)
	readyB, isReadyB := podstatus.ReadySince(b)
	if order := falseFirst(a.Spec.NodeName != "", b.Spec.NodeName != ""); order != 0 {
		return order, Unscheduled
	}
	if order := cmp.Compare(phaseRank(a), phaseRank(b)); order != 0 {
		return order, NotRunning
	}
	if order := falseFirst(isReadyA, isReadyB); order != 0 {
		return order, NotReady
	}
	if order := cmp.Compare(deletionCost(a), deletionCost(b)); order != 0 {
		return order, DeletionCost
	}
	if order := cmp.Compare(o.OnNode[b.Spec.NodeName], o.OnNode[a.Spec.NodeName]); order != 0 {
		return order, CrowdedNode
	}
	if order := cmp.Compare(o.ageRank(readyA), o.ageRank(readyB)); order != 0 {
		return order, ReadyLatest
	}
	// Upstream looks no further when the pods became ready at different moments of the same rank.
	if readyA.Equal(readyB) {
		if order := slices.Compare(restarts(b), restarts(a)); order != 0 {
			return order, MoreRestarts
		}
		if order := cmp.Compare(o.ageRank(a.CreationTimestamp.Time), o.ageRank(b.CreationTimestamp.Time)); order != 0 {
			return order, Newest
		}
	}
	return cmp.Compare(a.UID, b.UID), Tied
}

// ageRank is the logarithm of an age, so that pods of about the same age are picked among at random.
func (o DeletionOrder) ageRank(since time.Time) int {
	if since.IsZero() {
		return -1
	}
	return bits.Len64(uint64(max(o.Now.Sub(since), 0)))
}

func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}

func phaseRank(pod *corev1.Pod) int {
	switch pod.Status.Phase {
	case corev1.PodRunning:
		return 2
	case corev1.PodUnknown:
		return 1
	}
	return 0
}

func deletionCost(pod *corev1.Pod) int64 {
	text, set := pod.Annotations[corev1.PodDeletionCost]
	if !set {
		return 0
	}
	cost, err := strconv.ParseInt(text, 10, 32)
	if err != nil {
		return 0
	}
	return cost
}

// restarts returns the most restarts of any container, then of any sidecar.
func restarts(pod *corev1.Pod) []int32 {
	var containers, sidecars int32
	for _, status := range pod.Status.ContainerStatuses {
		containers = max(containers, status.RestartCount)
	}
	for _, status := range pod.Status.InitContainerStatuses {
		if slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == status.Name && podrefs.IsSidecar(&c) }) {
			sidecars = max(sidecars, status.RestartCount)
		}
	}
	return []int32{containers, sidecars}
}
