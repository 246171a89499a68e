package kindconfig

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/kind/pkg/apis/config/v1alpha4"

	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/label"
)

const noKubeadm = "Coracle does not use kubeadm"

func (f *file) nodes(in []v1alpha4.Node) []spec.Node {
	if len(in) == 0 {
		return []spec.Node{{ControlPlane: true}}
	}
	var controlPlanes, workers []spec.Node
	for i, node := range in {
		at := fmt.Sprintf("nodes[%d]", i)
		switch out := f.node(at, node); node.Role {
		case "", v1alpha4.ControlPlaneRole:
			if len(controlPlanes) > 0 {
				f.warn(at+".role", "this node gets the control-plane role, but a local cluster has one API server")
			}
			out.ControlPlane = true
			controlPlanes = append(controlPlanes, out)
		case v1alpha4.WorkerRole:
			workers = append(workers, out)
		default:
			f.fail(at+".role", "%q is not control-plane or worker", node.Role)
		}
	}
	if len(controlPlanes) == 0 {
		f.fail("nodes", "one node must have the role control-plane")
	}
	return append(controlPlanes, workers...)
}

func (f *file) node(at string, in v1alpha4.Node) spec.Node {
	f.unused(at+".image", in.Image != "", "a node is a process, and has no image")
	f.unused(at+".kubeadmConfigPatches", len(in.KubeadmConfigPatches) > 0, noKubeadm+"; give labels under this node's labels, and taints with kubectl taint")
	f.unused(at+".kubeadmConfigPatchesJSON6902", len(in.KubeadmConfigPatchesJSON6902) > 0, noKubeadm)
	for _, key := range slices.Sorted(maps.Keys(in.Labels)) {
		if err := label.Check(key, in.Labels[key]); err != nil {
			f.fail(at+".labels."+key, "%v", err)
		}
	}
	out := spec.Node{Labels: in.Labels}
	for i, mount := range in.ExtraMounts {
		out.Mounts = append(out.Mounts, f.mount(fmt.Sprintf("%s.extraMounts[%d]", at, i), mount))
	}
	for i, mapping := range in.ExtraPortMappings {
		out.Ports = append(out.Ports, f.portMapping(fmt.Sprintf("%s.extraPortMappings[%d]", at, i), mapping)...)
	}
	return out
}

func (f *file) mount(at string, in v1alpha4.Mount) spec.Mount {
	f.unused(at+".selinuxRelabel", in.SelinuxRelabel, "Coracle sets no SELinux labels")
	f.unused(at+".propagation", in.Propagation == v1alpha4.MountPropagationBidirectional, "a node's mounts never reach the machine")
	if !path.IsAbs(in.ContainerPath) || path.Clean(in.ContainerPath) == "/" {
		f.fail(at+".containerPath", "%q is not an absolute path below /", in.ContainerPath)
	}
	hostPath, err := filepath.Abs(in.HostPath)
	if err == nil {
		_, err = os.Stat(hostPath)
	}
	if in.HostPath == "" {
		f.fail(at+".hostPath", "it is required")
	} else if err != nil {
		f.fail(at+".hostPath", "%v; create it first", err)
	}
	return spec.Mount{HostPath: hostPath, NodePath: path.Clean(in.ContainerPath), ReadOnly: in.Readonly}
}

func (f *file) portMapping(at string, in v1alpha4.PortMapping) []spec.PortMapping {
	if in.Protocol == v1alpha4.PortMappingProtocolSCTP {
		f.unused(at, true, "Coracle publishes TCP and UDP")
		return nil
	}
	out := spec.PortMapping{
		Listen:   netip.AddrPortFrom(f.address(at+".listenAddress", in.ListenAddress), f.hostPort(at+".hostPort", in.HostPort)),
		NodePort: f.port(at+".containerPort", in.ContainerPort),
		Protocol: strings.ToUpper(cmp.Or(string(in.Protocol), "TCP")),
	}
	same := func(other spec.PortMapping) bool { return other.Listen == out.Listen && other.Protocol == out.Protocol }
	if out.Listen.Port() != 0 && slices.ContainsFunc(f.published, same) {
		f.fail(at+".hostPort", "%s %s is mapped twice", out.Protocol, out.Listen)
	}
	f.published = append(f.published, out)
	return []spec.PortMapping{out}
}
