// Package podspec translates a pod's spec into what the runtime is asked for:
// the configuration of its sandbox and of each run of its containers.
package podspec

import (
	"fmt"
	"maps"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/component-helpers/node/util/sysctl"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/runtime"
)

// The kubelet's labels, by which sandboxes and containers are found again.
const (
	PodNameLabel       = "io.kubernetes.pod.name"
	PodNamespaceLabel  = "io.kubernetes.pod.namespace"
	PodUIDLabel        = "io.kubernetes.pod.uid"
	ContainerNameLabel = "io.kubernetes.container.name"
)

// Node is what a pod's configuration takes from the node that it runs on.
type Node struct {
	IP                    string
	Labels                map[string]string
	Capacity, Allocatable v1.ResourceList
	Settings
}

// Settings are the node's choices that bear on its pods.
type Settings struct {
	DNS DNS
	// SeccompProfiles is the directory of the profiles of type Localhost.
	SeccompProfiles string
	// UnsafeSysctls are allowed besides the safe ones. Each may end in *.
	UnsafeSysctls []string
}

func labels(pod *v1.Pod) map[string]string {
	return map[string]string{PodNameLabel: pod.Name, PodNamespaceLabel: pod.Namespace, PodUIDLabel: string(pod.UID)}
}

// Sandbox configures a pod's sandbox.
func Sandbox(pod *v1.Pod, node Node, attempt uint32, logDirectory string) (*cri.PodSandboxConfig, error) {
	allLabels := map[string]string{}
	maps.Copy(allLabels, pod.Labels)
	maps.Copy(allLabels, labels(pod))
	dns, _ := node.DNS.Config(pod)
	config := &cri.PodSandboxConfig{
		Metadata:     &cri.PodSandboxMetadata{Name: pod.Name, Namespace: pod.Namespace, Uid: string(pod.UID), Attempt: attempt},
		LogDirectory: logDirectory,
		DnsConfig:    dns,
		PortMappings: portMappings(pod),
		Labels:       allLabels,
		Annotations:  pod.Annotations,
		Linux: &cri.LinuxPodSandboxConfig{
			CgroupParent:    runtime.PodCgroup(pod.Status.QOSClass, string(pod.UID)),
			Resources:       PodResources(pod),
			SecurityContext: &cri.LinuxSandboxSecurityContext{NamespaceOptions: namespaces(pod)},
			Sysctls:         map[string]string{},
		},
	}
	for _, c := range Containers(pod) {
		if c.SecurityContext != nil && ptr.Deref(c.SecurityContext.Privileged, false) {
			config.Linux.SecurityContext.Privileged = true
		}
	}
	for _, setting := range podSecurity(pod).Sysctls {
		config.Linux.Sysctls[sysctl.NormalizeName(setting.Name)] = setting.Value
	}
	if pod.Spec.HostNetwork {
		return config, nil
	}
	var err error
	config.Hostname, err = kernelHostname(pod, node.DNS.Domain)
	return config, err
}

// Containers lists a pod's init and regular containers.
func Containers(pod *v1.Pod) (all []*v1.Container) {
	for _, list := range [][]v1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range list {
			all = append(all, &list[i])
		}
	}
	return all
}

func portMappings(pod *v1.Pod) (mappings []*cri.PortMapping) {
	for _, c := range Containers(pod) {
		for _, port := range c.Ports {
			if port.HostPort != 0 && !pod.Spec.HostNetwork {
				mappings = append(mappings, &cri.PortMapping{
					Protocol:      cri.Protocol(cri.Protocol_value[string(port.Protocol)]),
					ContainerPort: port.ContainerPort, HostPort: port.HostPort, HostIp: port.HostIP,
				})
			}
		}
	}
	return mappings
}

func namespaces(pod *v1.Pod) *cri.NamespaceOption {
	options := &cri.NamespaceOption{Pid: cri.NamespaceMode_CONTAINER}
	if pod.Spec.HostNetwork {
		options.Network = cri.NamespaceMode_NODE
	}
	if pod.Spec.HostIPC {
		options.Ipc = cri.NamespaceMode_NODE
	}
	if pod.Spec.HostPID {
		options.Pid = cri.NamespaceMode_NODE
	} else if ptr.Deref(pod.Spec.ShareProcessNamespace, false) {
		options.Pid = cri.NamespaceMode_POD
	}
	return options
}

// hostname returns the pod's short name, and its full one if it has a subdomain.
func hostname(pod *v1.Pod, clusterDomain string) (short, full string) {
	short = pod.Name
	if pod.Spec.Hostname != "" {
		short = pod.Spec.Hostname
	}
	if len(short) > validation.DNS1123LabelMaxLength {
		short = strings.TrimRight(short[:validation.DNS1123LabelMaxLength], "-.")
	}
	if pod.Spec.Subdomain != "" {
		full = fmt.Sprintf("%s.%s.%s.svc.%s", short, pod.Spec.Subdomain, pod.Namespace, clusterDomain)
	}
	return short, full
}

// maxKernelHostname is Linux's HOST_NAME_MAX.
const maxKernelHostname = 64

func kernelHostname(pod *v1.Pod, clusterDomain string) (string, error) {
	short, full := hostname(pod, clusterDomain)
	if full == "" || !ptr.Deref(pod.Spec.SetHostnameAsFQDN, false) {
		return short, nil
	}
	if len(full) > maxKernelHostname {
		return "", fmt.Errorf("failed to construct FQDN from pod hostname and cluster domain, FQDN %s is too long (%d characters is the max, %d characters requested)",
			full, maxKernelHostname, len(full))
	}
	return full, nil
}
