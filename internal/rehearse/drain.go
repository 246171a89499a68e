package rehearse

import (
	"cmp"
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/coracle/coracle/internal/disruption"
	"github.com/coracle/coracle/internal/plaintext"
	"github.com/coracle/coracle/internal/podstatus"
	"github.com/coracle/coracle/internal/view"
)

// Drain rehearses kubectl drain, which cordons all the nodes and then empties them one by one.
func Drain(v *view.View, nodes []string, options DrainOptions) (*Result, error) {
	d, err := newDrainer(v, nodes, options)
	if err != nil {
		return nil, err
	}
	return d.rehearse("drain", nodes, func(t *trial) {
		for _, node := range nodes {
			t.cordon(node, true)
		}
		for _, node := range nodes {
			d.drain(t, node)
		}
	}), nil
}

type drainer struct {
	*cluster
	DrainOptions
	selector labels.Selector
	// guards are the webhooks that may refuse an eviction.
	guards []string
}

func newDrainer(v *view.View, nodes []string, options DrainOptions) (d *drainer, err error) {
	d = &drainer{DrainOptions: options}
	if d.selector, err = labels.Parse(options.PodSelector); err != nil {
		return nil, fmt.Errorf("--pod-selector: %w", err)
	}
	if !options.DisableEviction {
		d.guards = webhooksOn(v, "pods/eviction")
	}
	d.cluster, err = read(v, nodes)
	return d, err
}

// drain empties a cordoned node, and says whether kubectl would finish.
func (d *drainer) drain(t *trial, node string) (finishes bool) {
	waiting, refused := d.choose(t, node)
	if refused {
		for _, r := range waiting {
			t.report(r, Stays, "the drain refuses the node before it evicts anything")
		}
		t.step("%s is cordoned, and kubectl refuses to drain it", node)
		return false
	}
	if len(waiting) > 0 && len(d.guards) > 0 {
		t.doubt("Webhooks may refuse evictions: %s", plaintext.Some(d.guards))
	}
	finishes = true
	for round := 1; len(waiting) > 0; round++ {
		evicted, blocked := d.evictAll(t, node, waiting)
		t.settle()
		if len(evicted) == 0 {
			blocked = slices.DeleteFunc(blocked, func(r *role) bool { return !r.isOn(node) })
			// A pod that had yet to be placed may have become Ready, and freed a budget.
			if slices.ContainsFunc(blocked, func(r *role) bool { return t.eviction(r).Err() == nil }) {
				t.step("%s, round %d: budgets hold back %s", node, round, plaintext.Some(namesOf(blocked)))
				waiting = blocked
				continue
			}
			for _, r := range blocked {
				t.reportBlock(r)
			}
			finishes = finishes && len(blocked) == 0
			break
		}
		waiting = blocked
		t.step("%s, round %d: %s", node, round, describeRound(evicted, blocked))
		for _, r := range evicted {
			finishes = d.seesItGo(t, r, node) && finishes
		}
	}
	if finishes {
		t.step("%s is drained", node)
	} else {
		t.step("The drain of %s never finishes", node)
	}
	return finishes
}

// choose reports the pods that the drain leaves, and returns the rest.
func (d *drainer) choose(t *trial, node string) (chosen []*role, refused bool) {
	for _, r := range t.on(node) {
		if !d.selector.Matches(labels.Set(r.pod.Labels)) {
			t.report(r, Stays, "is not selected by --pod-selector")
			continue
		}
		switch deletes, refusal := d.judge(d.DrainOptions, r.pod); {
		case refusal != nil:
			t.report(r, Refused, "%v", refusal)
			refused = true
		case deletes:
			chosen = append(chosen, r)
		case r.pod.DeletionTimestamp != nil:
			t.report(r, Stays, "is already being deleted, and the drain does not wait for it")
		default:
			t.report(r, Stays, "belongs to its node")
		}
	}
	return chosen, refused
}

// evictAll is one round. kubectl asks for every eviction at once, and no replacement is Ready before the last is answered.
func (d *drainer) evictAll(t *trial, node string, roles []*role) (evicted, blocked []*role) {
	t.shuffle(roles)
	for _, r := range roles {
		switch {
		case !r.isOn(node): // preempted meanwhile
		case d.DisableEviction || t.eviction(r).Err() == nil:
			t.remove(r)
			evicted = append(evicted, r)
			if t.maybe() {
				t.stop(r)
			}
			if t.maybe() {
				t.schedule()
			}
		default:
			blocked = append(blocked, r)
		}
	}
	return evicted, blocked
}

// eviction is the API server's answer, with budgets as their controller would have them by now.
func (t *trial) eviction(r *role) disruption.Verdict {
	var current []*policyv1.PodDisruptionBudget
	for _, budget := range disruption.Covering(r.pod, t.budgets[r.pod.Namespace]) {
		var pods []*corev1.Pod
		for _, member := range t.members(budget, func() labels.Selector { return disruption.Selector(budget) }) {
			if pod := cmp.Or(member.pod, member.leaving); pod != nil {
				pods = append(pods, pod)
			}
		}
		current = append(current, disruption.Assess(budget, pods, t.workloads(budget), t.Now).Budget)
	}
	return disruption.Decide(r.pod, current)
}

func (t *trial) reportBlock(r *role) {
	verdict, o := t.eviction(r), t.report(r, Blocks, "")
	o.Budgets = view.Names(verdict.Budgets)
	status := &verdict.Budgets[0].Status
	switch allowed := meta.FindStatusCondition(status.Conditions, policyv1.DisruptionAllowedCondition); {
	case verdict.Reason == disruption.SeveralBudgets:
		o.is(Blocks, "budgets %s all select it, and eviction allows only one", plaintext.Some(o.Budgets))
	case allowed.Reason == policyv1.SyncFailedReason:
		o.is(Blocks, "budget %s allows nothing: %s", o.Budgets[0], allowed.Message)
	case status.ExpectedPods == 0:
		o.is(Blocks, "budget %s allows nothing, because it cannot tell how many pods there should be", o.Budgets[0])
	default:
		o.is(Blocks, "budget %s needs %s, and has %d", o.Budgets[0], plaintext.Count(status.DesiredHealthy, "healthy pod"), status.CurrentHealthy)
	}
}

// seesItGo says whether kubectl's wait for an evicted pod ends.
func (d *drainer) seesItGo(t *trial, r *role, node string) bool {
	if d.SkipWaitForDeleteTimeoutSeconds > 0 {
		return true
	}
	if t.down[node] && !podstatus.Finished(r.original) {
		r.outcome.is(Blocks, "stays Terminating, because its node cannot be reached")
		return false
	}
	for _, finalizer := range r.original.Finalizers {
		if finalizer != batchv1.JobTrackingFinalizer {
			t.doubt("The drain waits for whoever removes the finalizer %s from pod %s/%s", finalizer, r.original.Namespace, r.original.Name)
		}
	}
	return true
}

func describeRound(evicted, blocked []*role) string {
	text := "evicts " + plaintext.Some(namesOf(evicted))
	if len(blocked) > 0 {
		text += "; budgets hold back " + plaintext.Some(namesOf(blocked))
	}
	return text
}

func namesOf(roles []*role) (names []string) {
	for _, r := range roles {
		names = append(names, r.original.Name)
	}
	slices.Sort(names)
	return names
}
