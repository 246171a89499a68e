package scheduler

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/internal/scheduler/placement"
)

var seeds = flag.Int("seeds", 100, "how many random histories the property test runs")

// history drives a planner with random changes, and plays the API server's part.
type history struct {
	*testing.T
	world
	g       *generator
	planner *planner
	seen    map[string]int
}

// TestPlacementsKeepTheRulesAndNoPodWaitsNeedlessly checks the planner, with its
// running counts and its choice of whom to retry, against the plain rules.
func TestPlacementsKeepTheRulesAndNoPodWaitsNeedlessly(t *testing.T) {
	seen := map[string]int{}
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			h := &history{
				T: t, g: &generator{Rand: rand.New(rand.NewPCG(uint64(seed), 0))}, planner: newPlanner(0), seen: seen,
				world: world{map[string]*corev1.Node{}, map[string]*corev1.Pod{}, map[string]*corev1.Namespace{}},
			}
			h.set(h.g.namespace("one"))
			h.set(h.g.namespace("two"))
			for range 60 {
				for range 1 + h.g.IntN(2) {
					h.change()
				}
				h.settle()
				h.checkWaiting()
			}
			h.checkCopies()
		})
	}
	for _, what := range []string{"placed", "preempted", "cordon", "taint", "node selector", "room", "spread", "affinity", "anti-affinity"} {
		if seen[what] == 0 {
			t.Errorf("no history exercised %q", what)
		}
	}
}

func (h *history) set(obj metav1.Object) {
	switch obj := obj.(type) {
	case *corev1.Node:
		h.nodes[obj.Name] = obj
	case *corev1.Pod:
		h.pods[obj.Name] = obj
	case *corev1.Namespace:
		h.namespaces[obj.Name] = obj
	}
	h.planner.set(obj)
}

func (h *history) removePod(pod *corev1.Pod) {
	delete(h.pods, pod.Name)
	h.planner.remove(pod)
}

func (h *history) change() {
	switch roll := h.g.IntN(20); {
	case roll < 3 || len(h.nodes) < 2:
		h.set(h.g.node())
	case roll < 4:
		node := oneOf(h.g, sorted(h.nodes)...)
		delete(h.nodes, node.Name)
		h.planner.remove(node)
	case roll < 5:
		h.set(h.g.namespace(oneOf(h.g, "one", "two")))
	case roll < 14 || len(h.pods) == 0:
		h.set(h.g.pod())
	default:
		h.changePod(oneOf(h.g, sorted(h.pods)...).DeepCopy())
	}
}

func (h *history) changePod(pod *corev1.Pod) {
	switch h.g.IntN(7) {
	case 0:
		pod.Labels = h.g.labels()
	case 1:
		pod.Status.Phase = corev1.PodSucceeded
	case 2:
		pod.DeletionTimestamp = new(metav1.Now())
	case 3:
		pod.Spec.Containers[0].Resources = h.g.pod().Spec.Containers[0].Resources
	default:
		h.removePod(pod)
		return
	}
	h.set(pod)
}

// settle binds what the planner assigns. Victims linger until nothing else is due.
func (h *history) settle() {
	var victims []*corev1.Pod
	for decisions := 0; ; decisions++ {
		e := h.planner.next(time.Time{})
		switch {
		case decisions > 10_000:
			h.Fatal("the planner never comes to rest")
		case e == nil && len(victims) == 0:
			return
		case e == nil:
			h.removePod(victims[0])
			victims = victims[1:]
		case e.state == assigned:
			h.bind(e)
		case e.preemption != nil:
			h.checkPreemption(e.pod.Object, e.preemption)
			victims, e.preemption = append(victims, e.preemption.Victims...), nil
		}
	}
}

func (h *history) bind(e *entry) {
	pod := e.pod.Object.DeepCopy()
	if rule := h.broken(pod, h.nodes[e.node], h.running()); rule != "" {
		h.Fatalf("putting %s on %s breaks the rule: %s", pod.Name, e.node, rule)
	}
	h.seen["placed"]++
	pod.Spec.NodeName = e.node
	h.set(pod)
}

func (h *history) checkPreemption(pod *corev1.Pod, p *placement.Preemption) {
	h.seen["preempted"]++
	for _, victim := range p.Victims {
		if *victim.Spec.Priority >= *pod.Spec.Priority || victim.Spec.NodeName != p.Node {
			h.Fatalf("%s may not preempt %s for %s", pod.Name, victim.Name, p.Node)
		}
	}
	survivors := slices.DeleteFunc(h.running(), func(other *corev1.Pod) bool { return slices.Contains(p.Victims, other) })
	if rule := h.broken(pod, h.nodes[p.Node], survivors); rule != "" {
		h.Fatalf("%s would still break a rule on %s without its victims: %s", pod.Name, p.Node, rule)
	}
}

func (h *history) checkWaiting() {
	running := h.running()
	for _, pod := range sorted(h.pods) {
		if !placement.Waits(pod) {
			continue
		}
		for _, node := range sorted(h.nodes) {
			rule := h.broken(pod, node, running)
			if rule == "" {
				h.Fatalf("%s waits although it fits %s", pod.Name, node.Name)
			}
			h.seen[rule]++
		}
	}
}

// checkCopies compares the snapshot that has lived through the history with its clone and with a new one.
func (h *history) checkCopies() {
	fresh := placement.NewSnapshot(h.namespaces["one"], h.namespaces["two"])
	for _, pod := range h.pods {
		fresh.Set(pod)
	}
	for _, node := range h.nodes {
		fresh.Set(node)
	}
	clone := h.planner.snapshot.Clone()
	emptied := clone.Clone()
	for _, pod := range h.pods {
		emptied.Remove(pod)
	}
	describe := func(s *placement.Snapshot, pod *corev1.Pod) (text string) {
		d := s.Explain(placement.NewPod(pod))
		for _, v := range d.Verdicts {
			text += fmt.Sprintln(v.Node.Name, v.Rejections, v.Scores)
		}
		return text + d.Node
	}
	for range 20 {
		pod := h.g.pod()
		want := describe(fresh, pod)
		if got := describe(h.planner.snapshot, pod); got != want {
			h.Fatalf("the live snapshot says\n%s\nand a new one\n%s", got, want)
		}
		if got := describe(clone, pod); got != want {
			h.Fatalf("the clone says\n%s\nand a new snapshot\n%s", got, want)
		}
	}
}
