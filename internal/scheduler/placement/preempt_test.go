package placement

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func running(name, node string, priority, cpu int, more ...string) *corev1.Pod {
	return newPod(name, fmt.Sprintf("nodeName: %s, priority: %d, %s", node, priority, needs(fmt.Sprint("cpu: ", cpu))), more...)
}

func TestPreemptionDoesTheLeastHarm(t *testing.T) {
	for name, test := range map[string]struct {
		pods objects
		want string
	}{
		"spares whom it can": {
			objects{running("low", "a", 1, 1), running("lower", "a", 0, 1), running("mid", "a", 5, 2), running("equal", "b", 10, 4)}, "a: low lower",
		},
		"the lowest priority before the fewest victims": {
			objects{running("mid", "a", 5, 4), running("peer", "b", 10, 2), running("low-1", "b", 1, 1), running("low-2", "b", 1, 1)}, "b: low-1 low-2",
		},
		"then the fewest, even below zero": {
			objects{running("peer", "a", 10, 2), running("low-1", "a", -5, 1), running("low-2", "a", -5, 1), running("big", "b", -5, 4)}, "b: big",
		},
		"then the youngest": {
			objects{running("old", "a", 0, 4, "status: {startTime: '2020-01-01T00:00:00Z'}"), running("young", "b", 0, 4, "status: {startTime: '2021-01-01T00:00:00Z'}")}, "b: young",
		},
		"a node where no budget breaks": {
			objects{running("db-1", "a", 0, 4), running("mid", "b", 5, 4), newBudget("db", 0)}, "b: mid",
		},
		"a neighbour in the stead of a protected pod": {
			objects{running("db-1", "a", 0, 2), running("mid", "a", 5, 2), running("equal", "b", 10, 4), newBudget("db", 0)}, "a: mid",
		},
		"a budget breaks if there is no other way": {
			objects{running("db-1", "a", 0, 4), running("equal", "b", 10, 4), newBudget("db", 0)}, "a: db-1, breaking 1",
		},
		"a pod that repels it": {
			objects{newPod("shy", "nodeName: a, "+required("podAntiAffinity", "[{"+matching("urgent", host)+"}]")), running("low", "a", 0, 1), running("equal", "b", 10, 4)}, "a: shy",
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := NewSnapshot(append(test.pods, newNode("a"), newNode("b"))...)
			p := s.Explain(NewPod(newPod("urgent", "priority: 10, "+needs("cpu: 2")))).Preemption
			got := p.Node + ":"
			for _, victim := range p.Victims {
				got += " " + victim.Name
			}
			if p.Violations > 0 {
				got += fmt.Sprint(", breaking ", p.Violations)
			}
			if got != test.want {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}

func TestNominatedPodWaitsForItsVictimsAndKeepsTheirRoom(t *testing.T) {
	victim := running("low-1", "a", 0, 4)
	s := NewSnapshot(newNode("a"), newNode("b"), victim, running("low-2", "b", 1, 4))
	urgent := NewPod(newPod("urgent", "priority: 10, "+needs("cpu: 4")))
	s.Nominate(urgent, s.Explain(urgent).Preemption)
	if got := s.Explain(urgent).Preemption.Outcome; got != AwaitsVictims {
		t.Errorf("while its victim lives, the outcome is %s", got)
	}
	s.Remove(victim)
	if got := s.Explain(NewPod(newPod("small", needs("cpu: 1")))).Node; got != "" {
		t.Errorf("a lesser pod took the room on %s", got)
	}
	s.Set(newNode("roomy", "status: {allocatable: {cpu: 64}}"))
	if got := s.Explain(urgent).Node; got != "a" {
		t.Errorf("it went to %q, and not to its nominated node", got)
	}
}
