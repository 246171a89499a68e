package rehearse

import (
	"math"
	"slices"
	"sort"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	quotalib "k8s.io/apiserver/pkg/quota/v1"
	"k8s.io/apiserver/pkg/quota/v1/generic"

	"github.com/coracle/coracle/internal/quota"
)

// QuotaLimit is one bound that a ResourceQuota puts on copies of a pod.
type QuotaLimit struct {
	Quota    string              `json:"quota"`
	Resource corev1.ResourceName `json:"resource"`
	// Copies is how many more it admits.
	Copies int64 `json:"copies"`
	// Refusal is set if the quota admits no such pod at all.
	Refusal string `json:"refusal,omitempty"`

	hard, used resource.Quantity
}

// quotaLimits asks quota admission's own evaluator what a pod is charged.
func quotaLimits(quotas []*corev1.ResourceQuota, pod *corev1.Pod) (limits []QuotaLimit) {
	if len(quotas) == 0 {
		return nil
	}
	evaluator := generic.NewRegistry(quota.Measured(nil)).Get(corev1.Resource("pods"))
	for _, q := range quotas {
		// The evaluator fails only on an object that is not a pod.
		if applies, _ := evaluator.Matches(q, pod); !applies {
			continue
		}
		usage, _ := evaluator.Usage(pod)
		tracked := evaluator.MatchingResources(quotalib.ResourceNames(q.Status.Hard))
		slices.Sort(tracked)
		if err := evaluator.Constraints(tracked, pod); err != nil {
			limits = append(limits, QuotaLimit{Quota: q.Name, Refusal: err.Error()})
		}
		for _, name := range tracked {
			if need := usage[name]; !need.IsZero() {
				hard, used := q.Status.Hard[name], q.Status.Used[name]
				limits = append(limits, QuotaLimit{Quota: q.Name, Resource: name, Copies: timesWithin(need, hard, used), hard: hard, used: used})
			}
		}
	}
	return limits
}

// timesWithin divides exactly, whatever the quantities' sizes.
func timesWithin(need, hard, used resource.Quantity) int64 {
	free := hard.DeepCopy()
	free.Sub(used)
	return int64(sort.Search(math.MaxInt32, func(n int) bool {
		total := need.DeepCopy()
		total.Mul(int64(n) + 1)
		return total.Cmp(free) > 0
	}))
}
