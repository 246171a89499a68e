package rehearse

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"

	"github.com/coracle/coracle/internal/scheduler/placement"
)

// settle lets everything run its course: old pods stop, and replacements are made, placed and become Ready.
func (t *trial) settle() {
	for {
		t.schedule()
		if len(t.stopping) == 0 && len(t.starting) == 0 {
			return
		}
		stopping, starting := t.stopping, t.starting
		t.stopping, t.starting = nil, nil
		t.shuffle(stopping)
		for _, r := range stopping {
			if t.stop(r); t.maybe() {
				t.schedule()
			}
		}
		for _, r := range starting {
			if r.pod != nil && r.pod.Spec.NodeName != "" {
				r.pod = withReady(r.pod, r.healthy && !t.down[r.pod.Spec.NodeName])
			}
		}
		t.noteRecoveries()
	}
}

// schedule makes and places what replacements it can, the highest priority first.
func (t *trial) schedule() {
	for progress := true; progress; {
		wanted := t.wanted
		t.wanted, progress = nil, false
		t.shuffle(wanted)
		slices.SortStableFunc(wanted, func(a, b *role) int {
			return cmp.Compare(schedulinghelper.PodPriority(b.original), schedulinghelper.PodPriority(a.original))
		})
		for _, r := range wanted {
			if t.place(r) {
				progress = true
			} else {
				t.wanted = append(t.wanted, r)
			}
		}
	}
}

func (t *trial) place(r *role) (placed bool) {
	// A pod that was waiting before the rehearsal competes for room, and is not reported.
	o := cmp.Or(r.outcome, &Outcome{})
	if r.pod == nil {
		if o.Reason = t.whyNotYet(r); o.Reason != "" {
			return false
		}
		r.pod = t.replacement(r)
	}
	uncertain := t.whyUncertain(r.pod)
	node, refusal := t.findNode(r)
	switch {
	case node == "" && uncertain == "":
		o.is(Stranded, "%s", refusal)
	case uncertain != "":
		o.is(Uncertain, "%s", uncertain)
	case node == o.From:
		o.is(Returns, "its replacement is not kept off the node")
	default:
		o.is(Moves, "%s", remarks(r))
	}
	if node == "" {
		return false
	}
	o.To = node
	t.byNode[node], t.starting = append(t.byNode[node], r), append(t.starting, r)
	return true
}

func remarks(r *role) string {
	var all []string
	if !r.healthy {
		all = append(all, "is not Ready now, so its replacement is taken not to be either")
	}
	for _, volume := range r.pod.Spec.Volumes {
		if volume.HostPath != nil {
			all = append(all, "sees another node's "+volume.HostPath.Path)
		}
	}
	return strings.Join(all, "; ")
}

// findNode puts a role's pod in the snapshot, or says why it has no place.
func (t *trial) findNode(r *role) (node, refusal string) {
	if node = r.pod.Spec.NodeName; node != "" {
		if t.down[node] {
			return "", "its template names node " + node + ", which is down"
		}
		t.snapshot.Set(r.pod)
		return node, ""
	}
	pod, d := placement.NewPod(r.pod), &t.decision
	t.snapshot.Decide(pod, d)
	if p := d.Preemption; p != nil && p.Outcome == placement.Preempts {
		t.snapshot.Nominate(pod, p)
		t.preempt(r, p)
	}
	if d.Node == "" {
		return "", d.Message()
	}
	if t.maybe() && len(d.Volumes) == 0 && t.snapshot.Nominated(r.pod) == "" {
		d.Node = t.drawLots(d)
	}
	bound := *r.pod
	bound.Spec.NodeName = d.Node
	r.pod = &bound
	t.snapshot.Assign(placement.NewPod(r.pod), d)
	return d.Node, ""
}

// drawLots picks among the nodes with the top score, as upstream's scheduler does.
func (t *trial) drawLots(d *placement.Decision) (node string) {
	highest, ties := int64(-1), 0
	for i := range d.Verdicts {
		v := &d.Verdicts[i]
		total := v.Scores.Total()
		if len(v.Rejections) > 0 || total < highest {
			continue
		}
		if total > highest {
			highest, ties = total, 0
		}
		if ties++; t.chance.IntN(ties) == 0 {
			node = v.Node.Name
		}
	}
	return node
}

func (t *trial) preempt(by *role, p *placement.Preemption) {
	for _, r := range t.on(p.Node) {
		if !slices.ContainsFunc(p.Victims, func(victim *corev1.Pod) bool { return victim.UID == r.pod.UID }) {
			continue
		}
		// A replacement that is preempted before it runs has been reported already.
		if earlier := r.outcome; earlier != nil && slices.Contains(t.starting, r) {
			t.Pods = slices.DeleteFunc(t.Pods, func(o *Outcome) bool { return o == earlier })
			o := t.remove(r)
			o.From, o.PreemptedBy = earlier.From, earlier.PreemptedBy
			continue
		}
		t.remove(r).PreemptedBy = by.original.Namespace + "/" + by.original.Name
	}
}
