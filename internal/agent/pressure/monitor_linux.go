package pressure

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/coracle/coracle/internal/agent/reclaim"
	"github.com/coracle/coracle/internal/agent/settings"
	"github.com/coracle/coracle/internal/runtime"
	"github.com/coracle/coracle/internal/timescale"
)

const (
	// interval is upstream's time between looks at the node.
	interval         = 10 * time.Second
	shortestInterval = 250 * time.Millisecond
	// cleanupWait bounds the wait for an evicted pod to let go, after its grace period.
	cleanupWait = 30 * time.Second
)

// Node is the agent of the node that a Monitor watches.
type Node interface {
	Pods() []*v1.Pod
	Evict(uid types.UID, message string, grace time.Duration) <-chan struct{}
	NodeEvent(kind, reason, message string)
	// RefreshNode is called when the answers of Monitor.Has change.
	RefreshNode()
}

// Config is what a Monitor works with.
type Config struct {
	Machine   settings.Machine
	Settings  func() *settings.Settings
	TimeScale timescale.Scale
	Runtime   runtime.Runtime
	Images    runtime.Images
	// Dirs hold all that the node has on disk, apart from images.
	Dirs []string
	// PodDir holds a pod's volumes and logs.
	PodDir func(types.UID) string
}

// Monitor keeps a node clear of its eviction thresholds, and collects its garbage.
type Monitor struct {
	config    Config
	node      Node
	disk      diskMeter
	collector reclaim.Collector
	wake      chan struct{}
	history   atomic.Pointer[History]
}

// NewMonitor does no I/O.
func NewMonitor(config Config) *Monitor {
	m := &Monitor{
		config: config, wake: make(chan struct{}, 1),
		disk:      diskMeter{dirs: config.Dirs, images: config.Images},
		collector: reclaim.Collector{Runtime: config.Runtime, Images: config.Images, TimeScale: config.TimeScale},
	}
	m.history.Store(new(History))
	return m
}

// Has says whether the node has a pressure condition.
func (m *Monitor) Has(condition v1.NodeConditionType) bool { return m.history.Load().Has(condition) }

// Wake has the monitor look now, as after a change of settings.
func (m *Monitor) Wake() {
	select {
	case m.wake <- struct{}{}:
	default:
	}
}

// Disk is what is left of the node's disk allowance, in bytes and in inodes.
func (m *Monitor) Disk(ctx context.Context) (bytes, inodes Level, err error) {
	use, err := m.disk.read(ctx)
	bytes, inodes = diskLevels(use, m.config.Settings().DiskAllowance.Value())
	return bytes, inodes, err
}

// Run watches the node until ctx ends.
func (m *Monitor) Run(ctx context.Context, node Node) error {
	m.node, m.collector.Warn = node, func(reason, message string) { node.NodeEvent(v1.EventTypeWarning, reason, message) }
	ticks := time.NewTicker(max(m.config.TimeScale.Of(interval), shortestInterval))
	defer ticks.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticks.C:
		case <-m.wake:
		}
		if err := m.look(ctx); err != nil && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Cannot check the node's resources")
		}
	}
}

// look evicts at most one pod for a shortage, and then has the next look come at once.
func (m *Monitor) look(ctx context.Context) error {
	s := m.config.Settings()
	garbageErr := errors.Join(m.enforceStorageLimits(ctx), m.collectImages(ctx, s))
	shortage, err := m.assess(ctx, s)
	if shortage == nil {
		return errors.Join(garbageErr, err)
	}
	m.node.NodeEvent(v1.EventTypeWarning, "EvictionThresholdMet", fmt.Sprintf("Attempting to reclaim %s", shortage.Resource))
	if conditionOf(shortage.Resource) == v1.NodeDiskPressure {
		garbageErr = errors.Join(garbageErr, m.collector.Everything(ctx, m.pods(finished)))
		m.disk.forget()
		if shortage, err = m.assess(ctx, s); shortage == nil {
			return errors.Join(garbageErr, err)
		}
	}
	uses, err := m.uses(ctx, shortage.Resource, m.pods(active))
	if eviction := Victim(*shortage, uses, s); err == nil && eviction != nil {
		err = m.evict(ctx, *eviction)
		m.Wake()
	}
	return errors.Join(garbageErr, err)
}

func (m *Monitor) assess(ctx context.Context, s *settings.Settings) (*Shortage, error) {
	observation, err := m.observe(ctx, s)
	if err != nil {
		return nil, err
	}
	before := *m.history.Load()
	after, shortage := Assess(before, s, m.config.TimeScale, observation, time.Now())
	m.history.Store(&after)
	changed := func(c v1.NodeConditionType) bool { return before.Has(c) != after.Has(c) }
	if changed(v1.NodeMemoryPressure) || changed(v1.NodeDiskPressure) || changed(v1.NodePIDPressure) {
		m.node.RefreshNode()
	}
	return shortage, nil
}

func (m *Monitor) observe(ctx context.Context, s *settings.Settings) (o Observation, err error) {
	stats, err := m.config.Runtime.NodeStats(ctx)
	if err != nil {
		return o, err
	}
	machine := m.config.Machine
	o.Memory = left(machine.Memory, int64(stats.Node.Memory.WorkingSetBytes.GetValue()))
	o.PodMemory = left(s.Limits(machine).Memory, int64(stats.Pods.Memory.WorkingSetBytes.GetValue()))
	o.PIDs = left(machine.PIDs, int64(stats.Node.Tasks))
	o.Disk, o.Inodes, err = m.Disk(ctx)
	return o, err
}

func left(capacity, used int64) Level {
	return Level{Available: max(capacity-used, 0), Capacity: capacity}
}

func (m *Monitor) collectImages(ctx context.Context, s *settings.Settings) error {
	disk, _, err := m.Disk(ctx)
	if err != nil {
		return err
	}
	freed, err := m.collector.OldImages(ctx, s, disk.Available, time.Now())
	if freed > 0 {
		m.disk.forget()
	}
	return err
}

func (m *Monitor) enforceStorageLimits(ctx context.Context) error {
	uses, err := m.uses(ctx, v1.ResourceEphemeralStorage, m.pods(func(pod *v1.Pod) bool { return active(pod) && storageLimited(pod) }))
	for _, use := range uses {
		if eviction := OverLimit(use); eviction != nil {
			err = errors.Join(err, m.evict(ctx, *eviction))
		}
	}
	return err
}

// evict waits until what the pod used is free, so that the next look does not evict another for it.
func (m *Monitor) evict(ctx context.Context, e Eviction) error {
	select {
	case <-m.node.Evict(e.Pod.UID, e.Message, e.Grace):
	case <-time.After(e.Grace + cleanupWait):
	case <-ctx.Done():
	}
	defer m.disk.forget()
	return m.collector.DeadContainers(ctx, e.Pod)
}

func finished(pod *v1.Pod) bool {
	return pod.Status.Phase == v1.PodSucceeded || pod.Status.Phase == v1.PodFailed
}

func active(pod *v1.Pod) bool { return !finished(pod) }

func (m *Monitor) pods(wanted func(*v1.Pod) bool) []*v1.Pod {
	return slices.DeleteFunc(m.node.Pods(), func(pod *v1.Pod) bool { return !wanted(pod) })
}
