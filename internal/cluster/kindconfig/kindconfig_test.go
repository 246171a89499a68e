package kindconfig

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/network/addressing"
	"github.com/coracle/coracle/internal/textfile/savedas"
)

const header = "kind: Cluster\napiVersion: kind.x-k8s.io/v1alpha4\n"

func TestParseReadsEverySettingThatIsActedOn(t *testing.T) {
	shared := t.TempDir()
	got, err := Parse("kind.yaml", fmt.Appendf(nil, "---\n# empty\n---\n"+header+`name: lab
networking: {apiServerPort: 7443, podSubnet: 10.50.0.0/16, serviceSubnet: 10.60.0.0/20}
nodes:
- &worker
  role: worker
  labels: {rack: 1, ssd: true}
- role: control-plane
  extraMounts: [{hostPath: %q, containerPath: /data/, readOnly: true}]
  extraPortMappings:
  - {containerPort: 80, hostPort: 8080}
  - {containerPort: 53, protocol: udp, listenAddress: 0.0.0.0}
- <<: *worker
---
`, shared))
	if err != nil {
		t.Fatal(err)
	}
	worker := spec.Node{Labels: map[string]string{"rack": "1", "ssd": "true"}}
	want := &Config{
		Name: "lab",
		API:  netip.MustParseAddrPort("127.0.0.1:7443"),
		Network: addressing.Plan{
			Nodes: addressing.Default().Nodes, Pods: netip.MustParsePrefix("10.50.0.0/16"), Services: netip.MustParsePrefix("10.60.0.0/20"),
		},
		Nodes: []spec.Node{{
			ControlPlane: true,
			Mounts:       []spec.Mount{{HostPath: shared, NodePath: "/data", ReadOnly: true}},
			Ports: []spec.PortMapping{
				{Listen: netip.MustParseAddrPort("127.0.0.1:8080"), NodePort: 80, Protocol: "TCP"},
				{Listen: netip.MustParseAddrPort("0.0.0.0:0"), NodePort: 53, Protocol: "UDP"},
			},
		}, worker, worker},
	}
	if diff := cmp.Diff(want, got, cmpopts.EquateComparable(netip.AddrPort{}, netip.Prefix{})); diff != "" {
		t.Error(diff)
	}
}

func TestParseWarnsOfWhatIsNotActedOn(t *testing.T) {
	for text, want := range map[string]string{
		"featureGates: {A: true}":                               "line 3: featureGates is not acted on",
		"runtimeConfig: {api/alpha: 'true'}":                    "line 3: runtimeConfig is not acted on",
		"kubeadmConfigPatches: [x]":                             "line 3: kubeadmConfigPatches is not acted on",
		"containerdConfigPatches: [x]":                          "line 3: containerdConfigPatches is not acted on",
		"networking:\n  ipFamily: dual":                         "line 4: networking.ipFamily is not acted on",
		"networking:\n  disableDefaultCNI: true":                "line 4: networking.disableDefaultCNI is not acted on",
		"networking:\n  kubeProxyMode: ipvs":                    "line 4: networking.kubeProxyMode is not acted on",
		"networking:\n  dnsSearch: []":                          "line 4: networking.dnsSearch is not acted on",
		"networking:\n  podSubnet: fd00::/56,10.50.0.0/16":      "line 4: networking.podSubnet: the range fd00::/56 is not acted on",
		"nodes:\n- role: control-plane\n  image: kindest/node":  "line 5: nodes[0].image is not acted on",
		"nodes:\n- role: control-plane\n- role: control-plane":  "line 5: nodes[1].role: this node gets the control-plane role, but",
		"nodes:\n- extraPortMappings:\n  - {protocol: SCTP}":    "line 5: nodes[0].extraPortMappings[0] is not acted on",
		"nodes:\n- kubeadmConfigPatchesJSON6902: [{patch: x}] ": "line 4: nodes[0].kubeadmConfigPatchesJSON6902 is not acted on",
	} {
		config, err := Parse("kind.yaml", []byte(header+text))
		if err != nil || len(config.Warnings) != 1 || !strings.HasPrefix(config.Warnings[0], "kind.yaml: "+want) {
			t.Errorf("%q: got %+v, %v; want the warning %q", text, config, err, want)
		}
	}
}

func TestParseNamesTheFileLineAndCause(t *testing.T) {
	flood := header + "nodes:\n- &n {extraPortMappings: [&p {containerPort: 1}" + strings.Repeat(", *p", 999) + "]}\n" + strings.Repeat("- *n\n", 999)
	for text, want := range map[string]string{
		"# nothing\n":                                "it is empty",
		"kind: Pod\napiVersion: v1":                  `line 1: want "kind: Cluster"`,
		"- a":                                        "line 1: the config: want keys and values, and found a list",
		header + "---\n" + header:                    "line 3: a cluster config is one YAML document",
		header + "nodes:\n\t- role: x":               "line 4: found character that cannot start any token",
		header + "name: a\nname: b":                  `line 4: "name" is set on line 3 already`,
		header + "name: My_Lab":                      `line 3: name: "My_Lab" cannot be a name`,
		header + "networking: {apiServerPort: '80'}": `line 3: networking.apiServerPort: want a whole number, and found "80" in quotes`,
		header + "nodes: 3":                          `line 3: nodes: want a list, and found "3"`,
		flood:                                        "line 29: its aliases expand past the limit",

		header + "nodes:\n- rol: worker":                                                     "line 4: nodes[0].rol: kind has no such setting; here it has extraMounts,",
		header + "nodes:\n- <<: {rol: worker}":                                               "line 4: nodes[0].rol: kind has no such setting",
		header + "nodes:\n- role: master":                                                    `line 4: nodes[0].role: "master" is not control-plane or worker`,
		header + "nodes:\n- role: worker":                                                    "line 3: nodes: one node must have the role control-plane",
		header + "nodes:\n- labels:\n    a b: c":                                             "line 5: nodes[0].labels.a b: name part must consist",
		header + "nodes:\n- extraMounts:\n  - containerPath: /d":                             "line 5: nodes[0].extraMounts[0].hostPath: it is required",
		header + "nodes:\n- extraMounts:\n  - {hostPath: /, containerPath: d}":               `line 5: nodes[0].extraMounts[0].containerPath: "d" is not an absolute`,
		header + "nodes:\n- extraPortMappings:\n  - containerPort: 70000":                    "line 5: nodes[0].extraPortMappings[0].containerPort: 70000 is not a port",
		header + "nodes:\n- extraPortMappings:\n  - containerPort: http":                     `line 5: nodes[0].extraPortMappings[0].containerPort: want a whole number`,
		header + "nodes:\n- extraPortMappings:\n  - protocol: icmp":                          `line 5: nodes[0].extraPortMappings[0].protocol: "icmp" is not TCP`,
		header + "networking:\n  podSubnet: 10.1.0.0":                                        `line 4: networking.podSubnet: "10.1.0.0" is not a range`,
		header + "networking:\n  podSubnet: 10.96.0.0/16":                                    "line 3: networking: ",
		header + "nodes:\n- &n {extraPortMappings: [{containerPort: 1, hostPort: 9}]}\n- *n": "line 4: nodes[1].extraPortMappings[0].hostPort: TCP 127.0.0.1:9 is mapped twice",
	} {
		if _, err := Parse("kind.yaml", []byte(text)); err == nil || !strings.HasPrefix(err.Error(), "kind.yaml: "+want) {
			t.Errorf("%.200q:\n got %v\nwant %s", text, err, want)
		}
	}
}

const sample = header + `name: lab
networking: {podSubnet: 10.8.0.0/16}
nodes:
- role: control-plane
  extraPortMappings: [{containerPort: 80, hostPort: 8080}]
- {role: worker, labels: {example.com/tier: "1"}}
`

func TestEveryWayToSaveAConfigAgrees(t *testing.T) {
	for form, data := range savedas.YAML(t, sample) {
		got, err := Read(savedas.File(t, data))
		if err != nil || got.Name != "lab" || got.Network.Pods.String() != "10.8.0.0/16" || len(got.Warnings) > 0 ||
			got.Nodes[0].Ports[0].Listen.Port() != 8080 || got.Nodes[1].Labels["example.com/tier"] != "1" {
			t.Errorf("%s: got %+v, %v", form, got, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(sample)
	f.Add(header + "nodes:\n- &n {extraMounts: [{hostPath: /, containerPath: /d}]}\n- {<<: *n, role: worker}")
	f.Fuzz(func(t *testing.T, file string) {
		config, err := Parse("kind.yaml", []byte(savedas.Decoded(file)))
		switch {
		case err != nil && !strings.HasPrefix(err.Error(), "kind.yaml: "):
			t.Errorf("the error does not name the file: %v", err)
		case err == nil && (!config.Nodes[0].ControlPlane || !config.API.IsValid() || config.Network.Validate(len(config.Nodes)) != nil):
			t.Errorf("no cluster can be made of %+v", config)
		}
	})
}
