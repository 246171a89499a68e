package pressure

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	helpers "k8s.io/component-helpers/resource"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/agent/node"
	"github.com/coracle/coracle/internal/agent/settings"
)

// immediately is the grace period that upstream gives when there is none to give.
const immediately = time.Second

// Use is how much of one resource a pod and its containers use.
type Use struct {
	Pod        *v1.Pod
	Total      int64
	Containers map[string]int64
}

// Eviction is a decision to evict a pod.
type Eviction struct {
	Pod     *v1.Pod
	Message string
	Grace   time.Duration
}

// Victim picks the pod to evict for a shortage, if any may be: first those that use more than
// they requested, among those the lowest priority, and among those the one furthest over.
func Victim(shortage Shortage, uses []Use, s *settings.Settings) *Eviction {
	uses = slices.DeleteFunc(slices.Clone(uses), func(u Use) bool { return node.Critical(u.Pod) })
	if len(uses) == 0 {
		return nil
	}
	excess := func(u Use) int64 {
		request := helpers.PodRequests(u.Pod, helpers.PodResourcesOptions{})[shortage.Resource]
		return u.Total - request.Value()
	}
	// No pod requests process IDs, so having some is no fault.
	innocent := func(u Use) int {
		if shortage.Resource == resourcePIDs || excess(u) <= 0 {
			return 1
		}
		return 0
	}
	victim := slices.MinFunc(uses, func(a, b Use) int {
		return cmp.Or(
			cmp.Compare(innocent(a), innocent(b)),
			cmp.Compare(scheduling.PodPriority(a.Pod), scheduling.PodPriority(b.Pod)),
			cmp.Compare(excess(b), excess(a)),
			cmp.Compare(a.Pod.UID, b.Pod.UID))
	})
	return &Eviction{Pod: victim.Pod, Message: shortage.message(victim), Grace: shortage.grace(victim.Pod, s)}
}

func (s Shortage) grace(pod *v1.Pod, settings *settings.Settings) time.Duration {
	if s.Hard {
		return immediately
	}
	seconds := ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, v1.DefaultTerminationGracePeriodSeconds)
	if most := settings.EvictionMaxPodGracePeriod; most >= 0 { // a negative one leaves it to the pod
		seconds = min(seconds, most)
	}
	return max(time.Duration(seconds)*time.Second, immediately)
}

func (s Shortage) message(victim Use) string {
	format := resource.BinarySI
	if s.Resource == resourcePIDs || s.Resource == resourceInodes {
		format = resource.DecimalSI
	}
	message := fmt.Sprintf("The node was low on resource: %s. Threshold quantity: %s, available: %s. ",
		s.Resource, resource.NewQuantity(s.Threshold, format), resource.NewQuantity(s.Available, format))
	if format != resource.BinarySI {
		return message
	}
	for _, c := range slices.Concat(victim.Pod.Spec.InitContainers, victim.Pod.Spec.Containers) {
		if request := c.Resources.Requests[s.Resource]; victim.Containers[c.Name] > request.Value() {
			message += fmt.Sprintf("Container %s was using %s, request is %s, has larger consumption of %s. ",
				c.Name, resource.NewQuantity(victim.Containers[c.Name], format), &request, s.Resource)
		}
	}
	return message
}

// storageLimited says whether a pod can be evicted for passing a limit on its ephemeral storage.
func storageLimited(pod *v1.Pod) bool {
	return !node.Critical(pod) && slices.ContainsFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers),
		func(c v1.Container) bool { return !c.Resources.Limits.StorageEphemeral().IsZero() })
}

// OverLimit evicts a pod that uses more ephemeral storage than its limits allow.
func OverLimit(use Use) *Eviction {
	evict := func(format string, args ...any) *Eviction {
		return &Eviction{Pod: use.Pod, Message: fmt.Sprintf(format, args...), Grace: immediately}
	}
	if !storageLimited(use.Pod) {
		return nil
	}
	limits := helpers.PodLimits(use.Pod, helpers.PodResourcesOptions{})
	if limit := limits.StorageEphemeral(); use.Total > limit.Value() {
		return evict("Pod ephemeral local storage usage exceeds the total limit of containers %s. ", limit)
	}
	for _, c := range slices.Concat(use.Pod.Spec.InitContainers, use.Pod.Spec.Containers) {
		if limit := c.Resources.Limits.StorageEphemeral(); !limit.IsZero() && use.Containers[c.Name] > limit.Value() {
			return evict("Container %s exceeded its local ephemeral storage limit %q. ", c.Name, limit)
		}
	}
	return nil
}
