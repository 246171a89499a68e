package container

import (
	"fmt"
	"math"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/runc/libcontainer/configs"
	"golang.org/x/sys/unix"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/coracle/coracle/internal/linux/netns"
	"github.com/coracle/coracle/internal/linux/rootless"
	"github.com/coracle/coracle/internal/network/podlink"
)

// namespace is a kind of namespace that a sandbox can have.
type namespace struct {
	name string
	flag int
	kind configs.NamespaceType
	// sysctls begin the names of the sysctls that each such namespace has its own of.
	sysctls []string
}

// ownNamespaces are those that the sandbox does not share with the node.
func ownNamespaces(config *cri.PodSandboxConfig) (own []namespace) {
	if !hostNetwork(config) {
		own = append(own,
			namespace{"net", unix.CLONE_NEWNET, configs.NEWNET, []string{"net/"}},
			namespace{"uts", unix.CLONE_NEWUTS, configs.NEWUTS, []string{"kernel/domainname"}})
	}
	if !hostIPC(config) {
		own = append(own, namespace{"ipc", unix.CLONE_NEWIPC, configs.NEWIPC,
			[]string{"kernel/shm", "kernel/msg", "kernel/sem", "fs/mqueue/"}})
	}
	return own
}

// makeNamespaces pins the sandbox's namespaces with bind mounts, so that no process has to hold them.
func (r *Runtime) makeNamespaces(id string, config *cri.PodSandboxConfig) error {
	own := ownNamespaces(config)
	return netns.OnSpareThread(func() error {
		for _, ns := range own {
			if err := pin(ns, r.layout.Namespace(id, ns.name)); err != nil {
				return fmt.Errorf("make the pod's %s namespace: %w", ns.name, err)
			}
		}
		if !hostNetwork(config) {
			if err := unix.Sethostname([]byte(config.Hostname)); err != nil {
				return fmt.Errorf("set the hostname %q: %w", config.Hostname, err)
			}
			// As with containerd, anyone may use low ports and ping, where the kernel allows it.
			_ = setSysctl(own, "net.ipv4.ip_unprivileged_port_start", "0")
			_ = setSysctl(own, "net.ipv4.ping_group_range", fmt.Sprint("0 ", min(rootless.Groups.Highest(), math.MaxInt32)))
		}
		for name, value := range config.Linux.Sysctls {
			if err := setSysctl(own, name, value); err != nil {
				return err
			}
		}
		return nil
	})
}

func pin(ns namespace, path string) error {
	if err := unix.Unshare(ns.flag); err != nil {
		return err
	}
	if err := os.WriteFile(path, nil, 0o400); err != nil {
		return err
	}
	return unix.Mount("/proc/thread-self/ns/"+ns.name, path, "", unix.MS_BIND, "")
}

// setSysctl acts on the calling thread's namespaces.
func setSysctl(own []namespace, name, value string) error {
	path, err := sysctlPath(own, name)
	if err != nil {
		return err
	}
	if err := os.WriteFile(path, []byte(value), 0); err != nil {
		return fmt.Errorf("set sysctl %s to %q: %w", name, value, err)
	}
	return nil
}

// sysctlPath refuses a sysctl that would change more than the pod. Where dots
// separate the parts of a name, a slash stands for a dot, as in sysctl.d(5).
func sysctlPath(own []namespace, name string) (string, error) {
	path := name
	if i := strings.IndexAny(name, "./"); i >= 0 && name[i] == '.' {
		path = strings.NewReplacer(".", "/", "/", ".").Replace(name)
	}
	covers := func(prefix string) bool { return strings.HasPrefix(path, prefix) }
	if path != filepath.Clean(path) || !slices.ContainsFunc(own, func(ns namespace) bool { return slices.ContainsFunc(ns.sysctls, covers) }) {
		return "", fmt.Errorf("sysctl %q is not in one of the pod's own namespaces", name)
	}
	return "/proc/sys/" + path, nil
}

// connect returns the sandbox's address, which is empty on the node's network.
func (r *Runtime) connect(id string, config *cri.PodSandboxConfig) (string, error) {
	if hostNetwork(config) {
		return "", nil
	}
	ports, err := hostPorts(config.PortMappings)
	if err != nil {
		return "", err
	}
	ns, err := os.Open(r.layout.Namespace(id, "net"))
	if err != nil {
		return "", err
	}
	defer ns.Close()
	address, err := r.network.Attach(id, ns, ports)
	return address.String(), err
}

func hostPorts(mappings []*cri.PortMapping) (ports []podlink.HostPort, err error) {
	for _, m := range mappings {
		if m.HostPort == 0 {
			continue
		}
		port := podlink.HostPort{Protocol: m.Protocol.String(), HostPort: uint16(m.HostPort), ContainerPort: uint16(m.ContainerPort)}
		if m.HostIp != "" {
			if port.HostIP, err = netip.ParseAddr(m.HostIp); err != nil {
				return nil, fmt.Errorf("host port %d: %w", m.HostPort, err)
			}
		}
		ports = append(ports, port)
	}
	return ports, nil
}

// namespaces are those that a container makes or joins.
func (r *Runtime) namespaces(s *sandbox, modes *cri.NamespaceOption, privileged bool) (configs.Namespaces, error) {
	list := configs.Namespaces{{Type: configs.NEWNS}}
	if cgroupV2() && !privileged {
		list.Add(configs.NEWCGROUP, "")
	}
	for _, ns := range ownNamespaces(s.Own.config()) {
		list.Add(ns.kind, r.layout.Namespace(s.ID, ns.name))
	}
	switch mode := modes.GetPid(); {
	case mode == cri.NamespaceMode_NODE:
	case mode == cri.NamespaceMode_TARGET:
		target, err := r.ContainerIn(modes.TargetId, cri.ContainerState_CONTAINER_RUNNING)
		if err != nil {
			return nil, fmt.Errorf("invalid target container: %w", err)
		}
		list.Add(configs.NEWPID, fmt.Sprintf("/proc/%d/ns/pid", target.Own.pid.Load()))
	case mode == cri.NamespaceMode_POD && s.Own.sharesPIDs():
		list.Add(configs.NEWPID, fmt.Sprintf("/proc/%d/ns/pid", s.Own.pausePID))
	default:
		list.Add(configs.NEWPID, "")
	}
	return list, nil
}
