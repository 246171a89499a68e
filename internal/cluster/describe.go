package cluster

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"strconv"

	"github.com/coracle/coracle/internal/cluster/kindconfig"
	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/network/addressing"
	"github.com/coracle/coracle/internal/timescale"
)

// The most nodes that a local cluster may have.
const (
	MaxNodes     = 100
	MaxSimulated = 10_000
)

const (
	defaultWorkers = 2
	rolePrefix     = "node-role.kubernetes.io/"
)

// Options are what `up` was asked for. What is nil or zero was not asked: a new
// cluster gets the default, and one that exists keeps what it has.
type Options struct {
	// These are fixed when the cluster is created.
	Config           *kindconfig.Config
	Workers          *int
	MilliCPU, Memory int64
	Simulated        *int
	SimulatedOnly    *bool
	OpenShift        *bool

	// These can change whenever it starts. A list that is empty, and not nil, clears the old one.
	Offline            *bool
	TimeScale          *timescale.Scale
	InsecureRegistries []string
	RegistryMirrors    map[string][]string
}

// describe turns options into a new cluster.
func (o Options) describe(name string) (*spec.Cluster, error) {
	described := &spec.Cluster{
		Format: spec.Format, Name: name, API: netip.AddrPortFrom(spec.Loopback(), 0), Network: addressing.Default(),
		Simulated: valueOr(o.Simulated, 0), SimulatedOnly: valueOr(o.SimulatedOnly, false), OpenShift: valueOr(o.OpenShift, false),
	}
	count := 1 + valueOr(o.Workers, defaultWorkers)
	if o.Config != nil {
		count = len(o.Config.Nodes)
	}
	if err := checkCount(count); err != nil {
		return nil, err
	}
	if described.Simulated < 0 || described.Simulated > MaxSimulated {
		return nil, fmt.Errorf("a cluster has 0 to %d simulated nodes, not %d", MaxSimulated, described.Simulated)
	}
	nodes := make([]spec.Node, count)
	nodes[0].ControlPlane = true
	if o.Config != nil {
		copy(nodes, o.Config.Nodes)
		described.Network, described.API, described.FixedAPI = o.Config.Network, o.Config.API, o.Config.API.Port() != 0
	}
	for _, node := range nodes {
		node.MilliCPU, node.Memory = o.MilliCPU, o.Memory
		enlist(described, node)
	}
	if count > 1 || described.Simulated > 0 {
		taintControlPlanes(described)
	}
	if described.OpenShift {
		// With no node of its own, the infrastructure role goes to a master.
		described.Nodes[0].Labels[rolePrefix+"infra"] = "true"
		if count == 1 {
			described.Nodes[0].Labels[rolePrefix+"compute"] = "true"
		}
	}
	o.applySettings(described)
	return described, described.Network.Validate(count)
}

func checkCount(nodes int) error {
	if nodes < 1 || nodes > MaxNodes {
		return fmt.Errorf("a local cluster has 1 to %d nodes that run containers, not %d; --simulated adds more", MaxNodes, nodes)
	}
	return nil
}

// enlist adds a node, giving it an index, its role's labels, and a name if it has none.
func enlist(described *spec.Cluster, node spec.Node) spec.Node {
	for slices.ContainsFunc(described.Nodes, func(other spec.Node) bool { return other.Index == node.Index }) {
		node.Index++
	}
	role, openShiftRole, labels := "worker", "compute", map[string]string{}
	if node.ControlPlane {
		role, openShiftRole = "control-plane", "master"
		labels[rolePrefix+role] = ""
	}
	if _, infra := node.Labels[rolePrefix+"infra"]; described.OpenShift && (node.ControlPlane || !infra) {
		labels[rolePrefix+openShiftRole] = "true"
	}
	maps.Copy(labels, node.Labels)
	node.Labels = labels
	node.Name = cmp.Or(node.Name, freeName(described, described.Name+"-"+role))
	described.Nodes = append(described.Nodes, node)
	return node
}

// freeName numbers nodes as kind does: worker, worker2, worker3.
func freeName(described *spec.Cluster, stem string) string {
	for name, n := stem, 2; ; name, n = stem+strconv.Itoa(n), n+1 {
		if _, taken := described.Node(name); !taken {
			return name
		}
	}
}

func taintControlPlanes(described *spec.Cluster) {
	for i, node := range described.Nodes {
		if node.ControlPlane {
			described.Nodes[i].Taints = []spec.Taint{{Key: rolePrefix + "control-plane", Effect: "NoSchedule"}}
		}
	}
}

// applySettings returns whether anything changed.
func (o Options) applySettings(described *spec.Cluster) bool {
	before := *described
	described.Offline = valueOr(o.Offline, described.Offline)
	described.TimeScale = valueOr(o.TimeScale, described.TimeScale)
	if described.TimeScale == 1 {
		described.TimeScale = 0
	}
	if o.InsecureRegistries != nil && !slices.Equal(o.InsecureRegistries, described.InsecureRegistries) {
		described.InsecureRegistries = o.InsecureRegistries
	}
	if o.RegistryMirrors != nil && !maps.EqualFunc(o.RegistryMirrors, described.RegistryMirrors, slices.Equal) {
		described.RegistryMirrors = o.RegistryMirrors
	}
	return !reflect.DeepEqual(before, *described)
}

// conflict names the first option that an existing cluster does not meet.
func (o Options) conflict(has *spec.Cluster) string {
	switch {
	case o.Workers != nil && *o.Workers != len(has.Nodes)-1:
		return fmt.Sprintf("it has %d nodes, not %d", len(has.Nodes), 1+*o.Workers)
	case valueOr(o.Simulated, has.Simulated) != has.Simulated:
		return fmt.Sprintf("it has %d simulated nodes, not %d", has.Simulated, *o.Simulated)
	case valueOr(o.SimulatedOnly, has.SimulatedOnly) != has.SimulatedOnly:
		return fmt.Sprintf("it was created with --simulated-only=%t", has.SimulatedOnly)
	case valueOr(o.OpenShift, has.OpenShift) != has.OpenShift:
		return fmt.Sprintf("it was created with --openshift=%t", has.OpenShift)
	case o.MilliCPU != 0 && o.MilliCPU != has.Nodes[0].MilliCPU, o.Memory != 0 && o.Memory != has.Nodes[0].Memory:
		return "its nodes have another size"
	case o.Config != nil && !matches(o.Config, has):
		return "it differs from the config"
	}
	return ""
}

func matches(config *kindconfig.Config, has *spec.Cluster) bool {
	sameAPI := config.API.Addr() == has.API.Addr() && (config.API.Port() == 0 || config.API == has.API)
	return sameAPI && config.Network == has.Network && slices.EqualFunc(config.Nodes, has.Nodes, func(want, has spec.Node) bool {
		for key, value := range want.Labels {
			if got, ok := has.Labels[key]; !ok || got != value {
				return false
			}
		}
		return want.ControlPlane == has.ControlPlane && slices.Equal(want.Mounts, has.Mounts) && slices.Equal(want.Ports, has.Ports)
	})
}

func valueOr[T any](given *T, otherwise T) T {
	if given != nil {
		return *given
	}
	return otherwise
}
