package scheduler

import (
	"cmp"
	"container/heap"
	"slices"
	"time"

	"github.com/coracle/coracle/internal/scheduler/placement"
)

// state is how far a pod has come.
type state int

const (
	// active pods are due for a decision.
	active state = iota
	// unschedulable pods wait for the cluster to change.
	unschedulable
	// backingOff pods wait out a failed request to the API server.
	backingOff
	// gated pods wait for their scheduling gates to be removed.
	gated
	// assigned pods have a node in the snapshot, and have yet to be bound.
	assigned
	// bound pods have been bound, and the informer has yet to say so.
	bound
	states
)

// entry is a pod that the scheduler has work to do for.
type entry struct {
	pod   *placement.Pod
	state state
	// turn orders pods of equal priority, and slot is the place in the heap, or -1.
	turn uint64
	slot int
	// blockers kept an unschedulable pod from every node. rooms are the nodes
	// where pods have left since: it is in the heap for their sake alone.
	blockers placement.Codes
	rooms    []string

	attempts, errors int
	firstTried       time.Time
	// lastTried is when the pod got its node or its failure.
	lastTried time.Time
	// retryAt is when an unschedulable or backingOff pod is tried again, whatever happens.
	retryAt time.Time

	failure    failure
	preemption *placement.Preemption
	node       string
	volumes    []placement.VolumeChoice
	// selected are the claims that have been seen marked for the node.
	selected []string
}

// failure is what a pod is told about its last attempt.
type failure struct {
	reason, message string
	// news is whether an event is due.
	news bool
}

// maxRooms is how many nodes a pod remembers before it simply gets a new decision.
const maxRooms = 8

// queue orders the pods that are due, and knows which of the others a change may help.
type queue struct {
	due     dueHeap
	blocked map[placement.Codes]map[*entry]struct{}
	turns   uint64
	counts  [states]int
}

func (q *queue) add(e *entry, s state) {
	e.state = s
	q.counts[s]++
	switch s {
	case active:
		q.push(e)
	case unschedulable:
		if q.blocked[e.blockers] == nil {
			q.blocked[e.blockers] = map[*entry]struct{}{}
		}
		q.blocked[e.blockers][e] = struct{}{}
	}
}

func (q *queue) remove(e *entry) {
	q.counts[e.state]--
	if e.slot >= 0 {
		heap.Remove(&q.due, e.slot)
	}
	e.rooms = nil
	if e.state == unschedulable {
		if delete(q.blocked[e.blockers], e); len(q.blocked[e.blockers]) == 0 {
			delete(q.blocked, e.blockers)
		}
	}
}

func (q *queue) move(e *entry, s state) {
	q.remove(e)
	q.add(e, s)
}

func (q *queue) push(e *entry) {
	if e.slot < 0 {
		q.turns++
		e.turn = q.turns
		heap.Push(&q.due, e)
	}
}

// wake makes due the unschedulable pods that a change may help, the longest waiting first.
func (q *queue) wake(change placement.Change) {
	if change.Lifts() == 0 {
		return
	}
	type woken struct {
		*entry
		room string
	}
	var all []woken
	for blockers, entries := range q.blocked {
		if blockers&change.Lifts() == 0 {
			continue
		}
		for e := range entries {
			if helps, room := change.Helps(e.pod, blockers); helps {
				all = append(all, woken{e, room})
			}
		}
	}
	slices.SortFunc(all, func(a, b woken) int { return cmp.Compare(a.turn, b.turn) })
	for _, w := range all {
		if w.room == "" || len(w.rooms) == maxRooms {
			q.move(w.entry, active)
		} else if !slices.Contains(w.rooms, w.room) {
			w.rooms = append(w.rooms, w.room)
			q.push(w.entry)
		}
	}
}

// pop returns the next pod that is worth a decision, or nil. When one pod's room
// goes to the first of thousands that wait, the rest cost no decision.
func (q *queue) pop(snapshot *placement.Snapshot) *entry {
	for len(q.due) > 0 {
		e := heap.Pop(&q.due).(*entry)
		if e.state == active || slices.ContainsFunc(e.rooms, func(node string) bool { return snapshot.HasRoom(e.pod, node) }) {
			return e
		}
		e.rooms = nil
	}
	return nil
}

// dueHeap has the highest priority first, and within it the earliest turn.
type dueHeap []*entry

func (h dueHeap) Len() int { return len(h) }

func (h dueHeap) Less(i, j int) bool {
	if a, b := h[i].pod.Priority(), h[j].pod.Priority(); a != b {
		return a > b
	}
	return h[i].turn < h[j].turn
}

func (h dueHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].slot, h[j].slot = i, j
}

func (h *dueHeap) Push(e any) {
	e.(*entry).slot = len(*h)
	*h = append(*h, e.(*entry))
}

func (h *dueHeap) Pop() any {
	last := len(*h) - 1
	e := (*h)[last]
	*h, e.slot = slices.Delete(*h, last, last+1), -1
	return e
}
