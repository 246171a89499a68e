package settings

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Where OpenShift 3 keeps its node groups' settings, and each node its copy.
const (
	OpenShiftNamespace = "openshift-node"
	OpenShiftKey       = "node-config.yaml"
	OpenShiftCopy      = "/etc/origin/node/node-config.yaml"
)

// OpenShiftConfigMaps names the ConfigMaps of the five groups.
func OpenShiftConfigMaps() []string {
	return []string{"node-config-master", "node-config-infra", "node-config-compute", "node-config-all-in-one", "node-config-master-infra"}
}

// openShiftConfigMap names the ConfigMap of a node with these labels.
func openShiftConfigMap(labels map[string]string) string {
	group := "compute"
	switch master, infra := hasRole(labels, "master"), hasRole(labels, "infra"); {
	case master && hasRole(labels, "compute"):
		group = "all-in-one"
	case master && infra:
		group = "master-infra"
	case master:
		group = "master"
	case infra:
		group = "infra"
	}
	return "node-config-" + group
}

func hasRole(labels map[string]string, role string) bool {
	_, has := labels["node-role.kubernetes.io/"+role]
	return has
}

// What OpenShift's own node-config.yaml and its guides have that Coracle does not act on.
const (
	otherNodeConfigKeys = "allowDisabledDocker authConfig dnsBindAddress dnsDomain dnsIP dnsNameservers dnsRecursiveResolvConf " +
		"dockerConfig enableUnidling imageConfig iptablesSyncPeriod masterClientConnectionOverrides masterKubeConfig " +
		"networkConfig networkPluginName nodeIP nodeName podManifestConfig proxyArguments servingInfo volumeConfig volumeDirectory"
	otherArguments = "bootstrap-kubeconfig cert-dir cgroup-driver cgroups-per-qos cloud-config cloud-provider container-runtime " +
		"container-runtime-endpoint cpu-cfs-quota cpu-manager-policy enable-controller-attach-detach enforce-node-allocatable " +
		"feature-gates image-service-endpoint maximum-dead-containers maximum-dead-containers-per-container " +
		"minimum-container-ttl-duration node-labels node-status-update-frequency pod-manifest-path rotate-certificates " +
		"runtime-request-timeout serialize-image-pulls"
)

// readOpenShift applies a node-config.yaml, and returns what is in it that Coracle does not act on.
func (s *Settings) readOpenShift(top []entry) (ignored []string, err error) {
	for _, e := range top {
		switch {
		case e.key == "kubeletArguments":
			arguments, err := entries(e.value)
			if err != nil {
				return nil, e.fail(err)
			}
			more, err := s.readArguments(arguments)
			if err != nil {
				return nil, err
			}
			ignored = append(ignored, more...)
		case e.key == "apiVersion":
			err = want(e, "v1")
		case e.key == "kind":
			err = want(e, "NodeConfig")
		case slices.Contains(strings.Fields(otherNodeConfigKeys), e.key):
			ignored = append(ignored, e.key)
		default:
			err = errors.New("no such key; the kubelet's settings go under kubeletArguments")
		}
		if err != nil {
			return nil, e.fail(err)
		}
	}
	return ignored, nil
}

func (s *Settings) readArguments(arguments []entry) (ignored []string, err error) {
	fields := s.fields()
	for _, e := range arguments {
		values, err := yamlInput{e.value}.list()
		switch i := slices.IndexFunc(fields, func(f field) bool { return f.argument == e.key }); {
		case i < 0 && slices.Contains(strings.Fields(otherArguments), e.key):
			ignored, err = append(ignored, e.key), nil
		case i < 0:
			err = unknown(e.key, fields, func(f field) string { return f.argument })
		case err == nil:
			err = assign(fields[i].value, flagInput(values))
		}
		if err != nil {
			return nil, e.fail(err)
		}
	}
	return ignored, nil
}

// flagInput is the values of a command-line flag, such as "cpu=200m,memory=1Gi" or "memory.available<100Mi".
type flagInput []string

func (in flagInput) text() (string, error) {
	if len(in) != 1 {
		return "", fmt.Errorf("want one value in its list, not %d", len(in))
	}
	return in[0], nil
}

func (in flagInput) list() (items []string, _ error) {
	for item := range strings.SplitSeq(strings.Join(in, ","), ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items, nil
}

func (in flagInput) pairs() (map[string]string, error) {
	items, err := in.list()
	pairs := map[string]string{}
	for _, item := range items {
		i := strings.IndexAny(item, "=<")
		if i < 0 {
			return nil, fmt.Errorf("%.60q is neither NAME=VALUE nor SIGNAL<AMOUNT", item)
		}
		name := strings.TrimSpace(item[:i])
		if _, twice := pairs[name]; twice {
			return nil, fmt.Errorf("%.60s is set twice", name)
		}
		pairs[name] = strings.TrimSpace(item[i+1:])
	}
	return pairs, err
}
