// Package pressure notices when a node runs short of memory, disk or process
// IDs, and evicts pods in upstream's order until it no longer is.
package pressure

import (
	"maps"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/internal/agent/settings"
	"github.com/coracle/coracle/internal/timescale"
)

// What a node can be short of, beside memory and ephemeral storage, as upstream's messages name them.
const (
	resourceInodes v1.ResourceName = "inodes"
	resourcePIDs   v1.ResourceName = "pids"
)

// Level is how much is left of something.
type Level struct{ Available, Capacity int64 }

// Observation is a node at one moment.
type Observation struct {
	// PodMemory is what is left of the memory that all pods together may have.
	Memory, PodMemory, Disk, Inodes, PIDs Level
}

func resourceOf(signal settings.Signal) v1.ResourceName {
	switch signal {
	case settings.MemoryAvailable:
		return v1.ResourceMemory
	case settings.PIDAvailable:
		return resourcePIDs
	case settings.NodeFSInodesFree, settings.ImageFSInodesFree:
		return resourceInodes
	}
	return v1.ResourceEphemeralStorage
}

func conditionOf(resource v1.ResourceName) v1.NodeConditionType {
	switch resource {
	case v1.ResourceMemory:
		return v1.NodeMemoryPressure
	case resourcePIDs:
		return v1.NodePIDPressure
	}
	return v1.NodeDiskPressure
}

// level is what a threshold is held against. As upstream, a hard one on memory also guards what is left for pods.
func (o Observation) level(t threshold) Level {
	switch resourceOf(t.signal) {
	case v1.ResourceMemory:
		if t.hard && o.PodMemory.Available < o.Memory.Available {
			return Level{Available: o.PodMemory.Available, Capacity: o.Memory.Capacity}
		}
		return o.Memory
	case resourcePIDs:
		return o.PIDs
	case resourceInodes:
		return o.Inodes
	}
	return o.Disk
}

type threshold struct {
	signal settings.Signal
	hard   bool
}

// Shortage is a threshold that calls for an eviction.
type Shortage struct {
	Resource             v1.ResourceName
	Hard                 bool
	Threshold, Available int64
}

// History is what Assess carries from one observation to the next. Its zero value has seen nothing.
type History struct {
	// metSince has the thresholds that are met, and due those of them whose grace has run out.
	metSince map[threshold]time.Time
	due      map[threshold]bool
	// lastMet has the conditions that hold.
	lastMet map[v1.NodeConditionType]time.Time
}

// Has says whether the node has a condition.
func (h History) Has(condition v1.NodeConditionType) bool {
	_, has := h.lastMet[condition]
	return has
}

// Assess returns the history after an observation, and the shortage to act on, if any.
// A threshold that has been acted on stays met until its minimum reclaim is also
// free, and a condition outlasts its thresholds by the transition period.
func Assess(before History, s *settings.Settings, scale timescale.Scale, o Observation, now time.Time) (History, *Shortage) {
	after := History{metSince: map[threshold]time.Time{}, due: map[threshold]bool{}, lastMet: map[v1.NodeConditionType]time.Time{}}
	maps.Copy(after.lastMet, before.lastMet)
	maps.DeleteFunc(after.lastMet, func(_ v1.NodeConditionType, last time.Time) bool {
		return now.Sub(last) >= scale.Of(s.EvictionPressureTransitionPeriod)
	})
	var first *Shortage
	for _, signal := range settings.Signals() {
		for _, t := range []threshold{{signal, true}, {signal, false}} {
			amount, grace := s.EvictionHard[signal], time.Duration(0)
			if !t.hard {
				amount, grace = s.EvictionSoft[signal], s.EvictionSoftGracePeriod[signal]
			}
			level := o.level(t)
			limit, extra := amount.Of(level.Capacity), int64(0)
			if before.due[t] {
				extra = s.EvictionMinimumReclaim[signal].Of(level.Capacity)
			}
			if limit == 0 || level.Available >= limit+extra {
				continue
			}
			since, met := before.metSince[t]
			if !met {
				since = now
			}
			after.metSince[t], after.due[t], after.lastMet[conditionOf(resourceOf(signal))] = since, now.Sub(since) >= grace, now
			if after.due[t] && first == nil {
				first = &Shortage{Resource: resourceOf(signal), Hard: t.hard, Threshold: limit, Available: level.Available}
			}
		}
	}
	return after, first
}
