package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	stats "k8s.io/kubelet/pkg/apis/stats/v1alpha1"

	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/linux/netns"
	"github.com/coracle/coracle/internal/testenv"
	"github.com/coracle/coracle/test/rig"
)

// startBurner runs a pod that wants a whole core, may have a twentieth, and has written 16 MiB.
func startBurner(ns *rig.Namespace) (node string) {
	ns.Apply(`
apiVersion: v1
kind: Pod
metadata: {name: burner}
spec:
  containers:
  - name: c
    image: %q
    args: [burn, "16"]
    resources: {limits: {cpu: 50m}}
    readinessProbe: {exec: {command: [toolbox, cat, /tmp/burning]}, periodSeconds: 2, timeoutSeconds: 60}`, rig.Toolbox)
	return ns.AwaitPod("burner", "is Ready", rig.Ready).Spec.NodeName
}

func TestTopAndSummaryShowRealUse(t *testing.T) {
	t.Parallel()
	rig.Need(t, rig.Limits)
	ns := rig.Shared(t).Namespace(t)
	node := startBurner(ns)
	ns.AwaitOutput(`burner +[2-5]\dm +(1[6-9]|[23]\d)Mi`, "top", "pods")
	ns.AwaitOutput(node+` +[1-9]\d*m +\d+% +[1-9]\d*Mi +\d+%`, "top", "nodes")

	proxy := "/api/v1/nodes/" + node + "/proxy"
	var summary stats.Summary
	if err := json.Unmarshal([]byte(ns.Kubectl("get", "--raw", proxy+"/stats/summary")), &summary); err != nil {
		t.Fatal(err)
	}
	var burner *stats.PodStats
	for _, pod := range summary.Pods {
		if pod.PodRef.Namespace == ns.Name {
			burner = &pod
		}
	}
	if burner == nil || *burner.Containers[0].Rootfs.UsedBytes < 16<<20 || *burner.Memory.WorkingSetBytes < 16<<20 || burner.Network.Name != "eth0" ||
		*summary.Node.Fs.CapacityBytes == 0 || len(burner.VolumeStats) != 1 || *burner.VolumeStats[0].UsedBytes == 0 ||
		*burner.CPU.UsageNanoCores == 0 || *summary.Node.Memory.WorkingSetBytes < *burner.Memory.WorkingSetBytes {
		text, err := json.Marshal(summary)
		t.Errorf("the summary is %s (%v)", text, err)
	}
	for path, want := range map[string]string{
		"/healthz": "ok", "/pods": `"namespace":"` + ns.Name + `"`, "/configz": `"maxPods"`, "/probes/" + ns.Name + "/burner": `"type":"Readiness"`,
	} {
		if got := ns.Kubectl("get", "--raw", proxy+path); !strings.Contains(got, want) {
			t.Errorf("%s lacks %s: %s", path, want, got)
		}
	}
}

// prometheusConfig has the usual jobs. Debian builds Prometheus without Kubernetes
// discovery, so that build is given the targets that discovery would find.
func prometheusConfig(t *testing.T, program string, ns *rig.Namespace) string {
	cluster, err := ns.Cluster.Dir().Load()
	if err != nil {
		t.Fatal(err)
	}
	access := fmt.Sprintf("authorization: {credentials: %q}, tls_config: {ca_file: ca.crt}", ns.Kubectl("create", "token", "default"))
	discover := fmt.Sprintf("kubernetes_sd_configs: [{api_server: 'https://%s', %s, role: ", cluster.InsideAPI(), access)
	nodes := discover + "node}]"
	api := discover + "endpoints}], relabel_configs: [{source_labels: [__meta_kubernetes_namespace, __meta_kubernetes_service_name], action: keep, regex: default;kubernetes}]"
	if strings.Contains(ns.Cluster.Run(t, program, "--version"), "debian") {
		t.Log("this is Debian's Prometheus, so scraping is tested and discovery is not")
		api = fmt.Sprintf("static_configs: [{targets: ['%s']}]", cluster.InsideAPI())
		nodes = "static_configs: [" + ns.Kubectl("get", "nodes", "-o", `go-template={{range .items}}`+
			`{targets: ['{{(index .status.addresses 0).address}}:10250'], labels: {instance: {{.metadata.name}} } },{{end}}`) + "]"
	}
	const job = "- {job_name: %s, metrics_path: /metrics%s, scheme: https, %s, %s}\n"
	config := "global: {scrape_interval: 3s}\nscrape_configs:\n" + fmt.Sprintf(job, "apiserver", "", access, api)
	for name, path := range map[string]string{"kubelet": "", "resource": "/resource", "cadvisor": "/cadvisor", "probes": "/probes"} {
		config += fmt.Sprintf(job, name, path, access, nodes)
	}
	return config
}

// startPrometheus runs it inside the cluster's network, as a service account with the usual role, and returns a way to query it.
func startPrometheus(t *testing.T, ns *rig.Namespace) (matches func(query string) error) {
	program, dir, c := testenv.NeedProgram(t, "prometheus"), t.TempDir(), ns.Cluster
	ns.Apply(`
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: prometheus-%[1]s}
rules:
- {apiGroups: [""], resources: [nodes, nodes/metrics, services, endpoints, pods], verbs: [get, list, watch]}
- {nonResourceURLs: [/metrics], verbs: [get]}`, ns.Name)
	ns.Kubectl("create", "clusterrolebinding", "prometheus-"+ns.Name, "--clusterrole", "prometheus-"+ns.Name, "--serviceaccount", ns.Name+":default")
	config := prometheusConfig(t, program, ns)
	fabric, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", c.PID(t, spec.ControlPlane, "")))
	if err = errors.Join(err, os.WriteFile(filepath.Join(dir, "prometheus.yml"), []byte(config), 0o600), os.WriteFile(filepath.Join(dir, "ca.crt"), c.Config.CAData, 0o600)); err != nil {
		t.Fatal(err)
	}
	const address = "127.0.0.1:9090"
	cmd := exec.CommandContext(t.Context(), program, "--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address="+address)
	var log strings.Builder
	cmd.Dir, cmd.Stderr = dir, &log
	if err := netns.Do(fabric, cmd.Start); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := errors.Join(cmd.Wait(), fabric.Close()); t.Failed() {
			t.Logf("Prometheus ended with %v:\n%s", err, &log)
		}
	})
	client := &http.Client{Transport: &http.Transport{DialContext: func(context.Context, string, string) (conn net.Conn, err error) {
		err = netns.Do(fabric, func() error { conn, err = net.Dial("tcp4", address); return err })
		return conn, err
	}}}
	return func(query string) error {
		response, err := client.Get("http://" + address + "/api/v1/query?query=" + url.QueryEscape(query))
		if err != nil {
			return err
		}
		defer response.Body.Close()
		var answer struct {
			Error string
			Data  struct{ Result []any }
		}
		if err := json.NewDecoder(response.Body).Decode(&answer); err != nil || len(answer.Data.Result) == 0 {
			return errors.Join(err, errors.New("no series matches. "+answer.Error))
		}
		return nil
	}
}

func TestPrometheusDiscoversAndScrapesEverything(t *testing.T) {
	t.Parallel()
	testenv.NeedRoot(t) // to enter the cluster's network
	ns := rig.Shared(t).Namespace(t)
	matches := startPrometheus(t, ns)
	node := startBurner(ns)
	burner := fmt.Sprintf(`namespace=%q,pod="burner",container="c",instance=%q`, ns.Name, node)
	for _, query := range []string{
		`sum(up) == 13 and count(up) == 13`, // the API server, and four endpoints on three nodes
		`apiserver_request_total{verb="POST",resource="pods"} > 0`,
		`apiserver_request_duration_seconds_bucket`,
		`scheduler_schedule_attempts_total{result="scheduled"} > 0`,
		`kubelet_running_pods{instance="` + node + `"} > 0`,
		`process_resident_memory_bytes{job="kubelet"} > 0`,
		`count(node_memory_working_set_bytes > 0) == 3`,
		`count(machine_cpu_cores > 0) == 3`,
		`container_memory_working_set_bytes{job="resource",` + burner + `} > 16 * 2^20`,
		`irate(container_cpu_usage_seconds_total{job="cadvisor",` + burner + `}[1m]) > 0.02 < 0.06`,
		`container_spec_cpu_quota{` + burner + `} == 5000`,
		`container_network_transmit_bytes_total{pod="burner",interface="eth0"}`,
		`prober_probe_total{probe_type="Readiness",result="successful",` + burner + `} > 0`,
	} {
		testenv.Eventually(t, query, func() error { return matches(query) })
	}
}
