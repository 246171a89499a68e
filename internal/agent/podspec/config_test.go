package podspec

import (
	"fmt"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

func TestDNSPolicies(t *testing.T) {
	const cluster, node = "[10.96.0.10] [shop.svc.cluster.local svc.cluster.local cluster.local lan] [ndots:5] 0", "[10.0.0.254] [lan] [] 0"
	for spec, want := range map[string]string{
		"dnsPolicy: ClusterFirst":                                cluster,
		"dnsPolicy: Default":                                     node,
		"dnsPolicy: ClusterFirst, hostNetwork: true":             node,
		"dnsPolicy: ClusterFirstWithHostNet, hostNetwork: true":  cluster,
		"dnsPolicy: None, dnsConfig: {nameservers: [192.0.2.1]}": "[192.0.2.1] [] [] 0",
		`dnsConfig: {nameservers: [192.0.2.1, 192.0.2.2, 192.0.2.3], searches: [lan, x], options: [{name: ndots, value: "2"}, {name: edns0}]}`: "" +
			"[10.96.0.10 192.0.2.1 192.0.2.2] [shop.svc.cluster.local svc.cluster.local cluster.local lan x] [ndots:2 edns0] 1",
	} {
		config, warnings := testNode.DNS.Config(podOf(t, spec))
		same(t, spec, fmt.Sprint(config.Servers, config.Searches, config.Options, len(warnings)), want)
	}
}

func TestHostnamesAndHosts(t *testing.T) {
	for spec, want := range map[string]string{
		"":                                      "web",
		"hostNetwork: true":                     "",
		"hostname: db, subdomain: s":            "db",
		"subdomain: s, setHostnameAsFQDN: true": "web.s.shop.svc.cluster.local",
		"hostname: " + strings.Repeat("a", 62) + "-too-long": strings.Repeat("a", 62),
	} {
		config, err := Sandbox(podOf(t, spec), testNode, 0, "")
		same(t, spec, config.GetHostname()+text(err), want)
	}
	if _, err := Sandbox(podOf(t, "setHostnameAsFQDN: true, subdomain: "+strings.Repeat("s", 50)), testNode, 0, ""); !strings.Contains(text(err), "too long") {
		t.Errorf("a long FQDN gives %v", err)
	}
	hosts := Hosts(podOf(t, "subdomain: s, hostAliases: [{ip: 192.0.2.1, hostnames: [a, b]}]"), "10.1.0.2", "cluster.local")
	same(t, "hosts", string(hosts), "# Kubernetes-managed hosts file.\n"+loopbackHosts+
		"10.1.0.2\tweb.s.shop.svc.cluster.local\tweb\n\n# Entries added by HostAliases.\n192.0.2.1\ta\tb\n")
}

func TestResources(t *testing.T) {
	show := func(r *cri.LinuxContainerResources) string {
		return fmt.Sprint(r.CpuShares, r.CpuQuota, r.MemoryLimitInBytes>>20, r.OomScoreAdj)
	}
	const sized = "resources: {requests: {cpu: 500m, memory: 1Gi}, limits: {cpu: 500m, memory: 1Gi}}"
	for _, c := range []struct {
		class          v1.PodQOSClass
		spec           string
		container, pod string
	}{
		{v1.PodQOSBestEffort, "containers: [{}]", "2 0 0 1000", "2 0 0 0"},
		{v1.PodQOSGuaranteed, "containers: [{" + sized + "}, {" + sized + "}]", "512 50000 1024 -997", "1024 100000 2048 0"},
		{v1.PodQOSBurstable, "containers: [{" + sized + "}], initContainers: [{}]", "512 50000 1024 900", "512 0 0 0"},
		{v1.PodQOSBurstable, "containers: [{resources: {limits: {cpu: 1m}}}]", "2 1000 0 999", "2 1000 0 0"},
		{v1.PodQOSBurstable, "containers: [{}], resources: {limits: {memory: 1Gi}}", "2 0 1024 999", "2 0 1024 0"},
	} {
		pod := podOf(t, c.spec)
		pod.Status.QOSClass = c.class
		same(t, "container of "+c.spec, show(ContainerResources(pod, &pod.Spec.Containers[0], testNode)), c.container)
		same(t, "pod of "+c.spec, show(PodResources(pod)), c.pod)
	}
	same(t, "widest", show(Widest(&cri.LinuxContainerResources{CpuQuota: 5, MemoryLimitInBytes: 1 << 20}, &cri.LinuxContainerResources{MemoryLimitInBytes: 2 << 20})), "0 0 2 0")
}

func TestRunAsNonRoot(t *testing.T) {
	for _, c := range []struct {
		security string
		image    *cri.Image
		want     string
	}{
		{"", &cri.Image{}, "container has runAsNonRoot and image will run as root"},
		{"", &cri.Image{Uid: &cri.Int64Value{}}, "container has runAsNonRoot and image will run as root"},
		{"", &cri.Image{Uid: &cri.Int64Value{Value: 7}}, ""},
		{"", &cri.Image{Username: "www"}, "container has runAsNonRoot and image has non-numeric user (www), cannot verify user is non-root"},
		{"runAsUser: 0", &cri.Image{Uid: &cri.Int64Value{Value: 7}}, "container's runAsUser breaks non-root policy"},
		{"runAsUser: 7", &cri.Image{}, ""},
		{"runAsNonRoot: false", &cri.Image{}, ""},
	} {
		pod := podOf(t, "securityContext: {runAsNonRoot: true}, containers: [{name: c, securityContext: {"+c.security+"}}]")
		_, err := Container(Run{Pod: pod, Container: &pod.Spec.Containers[0], Image: c.image, Env: newEnv()}, testNode)
		same(t, c.security, strings.TrimSuffix(text(err), ` (pod: "web_shop(u)", container: c)`), c.want)
	}
}

func TestAContainersSecurityContextOverridesThePods(t *testing.T) {
	pod := podOf(t, `securityContext: {runAsUser: 1, runAsGroup: 2, fsGroup: 3, supplementalGroups: [4], seccompProfile: {type: Localhost, localhostProfile: a.json}},
		containers: [{securityContext: {runAsUser: 9, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}]`)
	c := securityContext(pod, &pod.Spec.Containers[0], testNode)
	same(t, "context", fmt.Sprintln(c.RunAsUser.Value, c.RunAsGroup.Value, c.SupplementalGroups, c.NoNewPrivs, c.Capabilities.DropCapabilities,
		c.Seccomp.LocalhostRef, c.NamespaceOptions.Pid), "9 2 [3 4] true [ALL] /profiles/a.json CONTAINER\n")
}

func TestSysctls(t *testing.T) {
	for spec, want := range map[string]string{
		"securityContext: {sysctls: [{name: net/ipv4/tcp_syncookies}]}":                    "",
		"securityContext: {sysctls: [{name: net.core.somaxconn}]}":                         "",
		"securityContext: {sysctls: [{name: kernel.msgmax}]}":                              `forbidden sysctl: "kernel.msgmax" not allowlisted`,
		"securityContext: {sysctls: [{name: vm.swappiness}]}":                              `forbidden sysctl: "vm.swappiness" not allowlisted`,
		"hostNetwork: true, securityContext: {sysctls: [{name: net.ipv4.tcp_syncookies}]}": `forbidden sysctl: "net.ipv4.tcp_syncookies" not allowed with host Net enabled`,
	} {
		same(t, spec, text(CheckSysctls(podOf(t, spec), []string{"net.core.*", "vm.swappiness"})), want)
	}
}
