package core

import (
	"cmp"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/api/kinds/podspec"
	"github.com/coracle/coracle/internal/api/kinds/table"
)

func nodes() kind.Kind {
	return &kind.Of[*corev1.Node]{
		Version:       corev1.SchemeGroupVersion,
		Resource:      "nodes",
		ClusterScoped: true,
		ShortNames:    []string{"no"},
		Default:       defaultNode,
		Disabled: []string{
			"spec.configSource", "spec.podPreemptionPolicy", "status.declaredFeatures", "status.nodeInfo.runningInUserNamespace",
		},
		Validate:       validateNode,
		ValidateUpdate: validateNodeUpdate,
		Warnings:       nodeWarnings,
		Columns: []table.Column{
			table.Name, table.Text("Status"), table.Text("Roles"), table.Age, table.Text("Version"), table.Wide("Internal-IP"),
			table.Wide("External-IP"), table.Wide("OS-Image"), table.Wide("Kernel-Version"), table.Wide("Container-Runtime"),
		},
		Row: nodeRow,
		Fields: map[string]func(*corev1.Node) string{
			"spec.unschedulable": func(n *corev1.Node) string { return strconv.FormatBool(n.Spec.Unschedulable) },
		},
		Status: &kind.Status[*corev1.Node]{
			SetOnCreate: true,
			Validate:    validateNodeStatus,
		},
	}
}

func defaultNode(n *corev1.Node) {
	if n.Status.Allocatable == nil {
		n.Status.Allocatable = n.Status.Capacity.DeepCopy()
	}
	podspec.RoundUp(n.Status.Capacity, n.Status.Allocatable)
	// Where podCIDR and podCIDRs differ the single field wins, as old clients set only that.
	switch s := &n.Spec; {
	case s.PodCIDR != "" && (len(s.PodCIDRs) == 0 || s.PodCIDRs[0] != s.PodCIDR):
		s.PodCIDRs = []string{s.PodCIDR}
	case len(s.PodCIDRs) > 0:
		s.PodCIDR = s.PodCIDRs[0]
	}
}

func nodeRow(n *corev1.Node) []any {
	info := n.Status.NodeInfo
	return []any{
		n.Name, nodeStatus(n), nodeRoles(n), n.CreationTimestamp, info.KubeletVersion,
		nodeAddress(n, corev1.NodeInternalIP), nodeAddress(n, corev1.NodeExternalIP), cmp.Or(info.OSImage, table.Unknown),
		cmp.Or(info.KernelVersion, table.Unknown), cmp.Or(info.ContainerRuntimeVersion, table.Unknown),
	}
}

func nodeStatus(n *corev1.Node) string {
	status := "Unknown"
	for _, c := range n.Status.Conditions {
		switch {
		case c.Type != corev1.NodeReady:
		case c.Status == corev1.ConditionTrue:
			status = "Ready"
		default:
			status = "NotReady"
		}
	}
	if n.Spec.Unschedulable {
		status += ",SchedulingDisabled"
	}
	return status
}

func nodeRoles(n *corev1.Node) string {
	roles := sets.New(n.Labels["kubernetes.io/role"])
	for key := range n.Labels {
		if role, ok := strings.CutPrefix(key, "node-role.kubernetes.io/"); ok {
			roles.Insert(role)
		}
	}
	return table.Join(sets.List(roles.Delete("")), table.None)
}

func nodeAddress(n *corev1.Node, t corev1.NodeAddressType) string {
	for _, address := range n.Status.Addresses {
		if address.Type == t {
			return address.Address
		}
	}
	return table.None
}
