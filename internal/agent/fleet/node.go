package fleet

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/netip"
	goruntime "runtime"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/coracle/coracle/internal/agent"
	"github.com/coracle/coracle/internal/agent/node"
	"github.com/coracle/coracle/internal/agent/probe"
	"github.com/coracle/coracle/internal/agent/settings"
	"github.com/coracle/coracle/internal/runtime/simulated"
	"github.com/coracle/coracle/internal/version"
)

// The size of a simulated node that is given none.
const (
	defaultMilliCPU = 8000
	defaultMemory   = 32 << 30
	pids            = 1 << 22
)

// Node describes a simulated node.
type Node struct {
	Name string
	// Index fixes its address and pod range. No two simulated nodes of a cluster may share one.
	Index uint16
	// Labels and Taints are set when it first registers.
	Labels           map[string]string
	Taints           []v1.Taint
	MilliCPU, Memory int64
}

// Numbered returns count nodes like the model, whose name they have with 1, 2, 3… appended.
func Numbered(model Node, count int) []Node {
	nodes := make([]Node, count)
	for i := range nodes {
		nodes[i] = model
		nodes[i].Name, nodes[i].Index = fmt.Sprint(model.Name, i+1), model.Index+uint16(i)
	}
	return nodes
}

// addresses lie in the reserved 240.0.0.0/4, so nothing sent to them goes anywhere.
func (n Node) addresses() (own netip.Addr, pods netip.Prefix) {
	high, low := byte(n.Index>>8), byte(n.Index)
	return netip.AddrFrom4([4]byte{240, high, low, 1}), netip.PrefixFrom(netip.AddrFrom4([4]byte{241, high, low, 0}), 24)
}

func (n Node) description() node.Description {
	address, pods := n.addresses()
	labels := map[string]string{simulated.Label: "true"}
	maps.Copy(labels, n.Labels)
	return node.Description{
		Name: n.Name, Labels: labels, Taints: n.Taints, Address: address.String(), PodCIDR: pods.String(),
		Info: v1.NodeSystemInfo{
			OperatingSystem: "linux", Architecture: goruntime.GOARCH, OSImage: "Simulated", KernelVersion: "simulated",
			KubeletVersion: version.Kubernetes, ContainerRuntimeVersion: "simulated://1",
		},
	}
}

// member is one running node.
type member struct {
	agent    *agent.Agent
	runtime  *simulated.Runtime
	settings *settings.Live
	machine  settings.Machine
	health   atomic.Pointer[node.Health]
	power
}

func (f *fleet) newMember(n Node) (*member, error) {
	_, pods := n.addresses()
	m := &member{
		power:   newPower(),
		machine: settings.Machine{MilliCPU: cmp.Or(n.MilliCPU, defaultMilliCPU), Memory: cmp.Or(n.Memory, defaultMemory), PIDs: pids},
		runtime: simulated.New(pods, func(namespace, name string) (*v1.Pod, error) { return f.podLister.Pods(namespace).Get(name) }),
	}
	events := f.events.NewRecorder(scheme.Scheme, v1.EventSource{Component: agent.Component, Host: n.Name})
	m.agent = agent.New(agent.Config{
		Client: f.client, Events: events, TimeScale: f.TimeScale, Quiet: true, Turns: f.turns,
		Description: n.description(), Health: func() node.Health { return *m.health.Load() },
		Runtime: m.runtime, Images: simulated.Images{}, Checker: m,
	})
	var err error
	m.settings, err = settings.NewLive(settings.Config{
		Machine: m.machine, Source: f.source, Recorder: events, Apply: m.resize, Changed: m.agent.RefreshNode,
	})
	return m, err
}

func (m *member) resize(s *settings.Settings) error {
	m.health.Store(&node.Health{Capacity: s.Capacity(m.machine), Allocatable: s.Allocatable(m.machine)})
	return nil
}

// Check implements probe.Checker. Hooks always succeed.
func (m *member) Check(_ context.Context, target probe.Target, _ v1.ProbeHandler, _ time.Duration) probe.Result {
	switch live, ready := m.runtime.Health(target.ContainerID); {
	case target.Type == probe.Readiness && !ready:
		return probe.Result{Outcome: probe.Failure, Output: "as the annotation " + simulated.Ready + " says"}
	case target.Type == probe.Liveness && !live:
		return probe.Result{Outcome: probe.Failure, Output: "as the annotation " + simulated.Live + " says"}
	}
	return probe.Result{Outcome: probe.Success}
}
