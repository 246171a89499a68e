// Package stats reports what a node and its pods use, as the kubelet's summary
// and Prometheus endpoints do. It reads counters only when someone asks.
package stats

import (
	"context"
	"fmt"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/coracle/coracle/internal/agent/probe"
	"github.com/coracle/coracle/internal/runtime"
)

// Pods is what the agent knows of its node and pods.
type Pods interface {
	Node() *v1.Node
	Pods() []*v1.Pod
	Probes(namespace, name string) []probe.Record
}

// Collector measures one node.
type Collector struct {
	node    string
	pods    Pods
	runtime runtime.Runtime
	disk    Disk
	started time.Time

	// mu guards baseline, and makes concurrent summaries share one wait for it.
	mu       sync.Mutex
	baseline baseline
}

// NewCollector makes a collector. It starts nothing.
func NewCollector(node string, pods Pods, rt runtime.Runtime, disk Disk) *Collector {
	return &Collector{node: node, pods: pods, runtime: rt, disk: disk, started: time.Now()}
}

// sample is one reading of every counter.
type sample struct {
	node *runtime.NodeStats
	pods []podSample
}

type podSample struct {
	*v1.Pod
	sandboxID  string
	usage      *cri.LinuxPodSandboxStats
	containers []containerSample
}

type containerSample struct {
	*cri.ContainerStatus
	usage *cri.ContainerStats
}

func (c containerSample) name() string { return c.GetMetadata().GetName() }

func (c *Collector) sample(ctx context.Context) (*sample, error) {
	node, err := c.runtime.NodeStats(ctx)
	if err != nil {
		return nil, fmt.Errorf("measure node %s: %w", c.node, err)
	}
	sandboxes, err := c.runtime.ListPodSandboxStats(ctx, nil)
	if err != nil {
		return nil, fmt.Errorf("measure the pods of node %s: %w", c.node, err)
	}
	byUID := map[string]*cri.PodSandboxStats{}
	for _, sandbox := range sandboxes {
		byUID[sandbox.GetAttributes().GetMetadata().GetUid()] = sandbox
	}
	s := &sample{node: node}
	for _, pod := range c.pods.Pods() {
		if sandbox := byUID[string(pod.UID)]; sandbox != nil {
			s.pods = append(s.pods, podSample{pod, sandbox.Attributes.Id, sandbox.Linux, c.containers(ctx, sandbox)})
		}
	}
	return s, nil
}

// containers leaves out any that has been removed since it was measured.
func (c *Collector) containers(ctx context.Context, sandbox *cri.PodSandboxStats) (containers []containerSample) {
	for _, usage := range sandbox.GetLinux().GetContainers() {
		if response, err := c.runtime.ContainerStatus(ctx, usage.GetAttributes().GetId(), false); err == nil {
			containers = append(containers, containerSample{response.Status, usage})
		}
	}
	return containers
}
