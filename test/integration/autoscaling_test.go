package integration

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	metricsclient "k8s.io/metrics/pkg/client/clientset/versioned"
	"sigs.k8s.io/yaml"

	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/controller/autoscaler"
	"github.com/coracle/coracle/internal/explain"
	"github.com/coracle/coracle/internal/testenv"
	"github.com/coracle/coracle/internal/view"
)

// scaled is a Deployment named web, on simulated nodes, whose pods each request 100m and use 80m and 10Mi.
type scaled struct {
	*cluster
	t  *testing.T
	ns string
}

func startScaled(t *testing.T) scaled {
	t.Parallel()
	c := startCluster(t, func(c *spec.Cluster) { c.TimeScale = 150 })
	c.simulateNumbered(t, 1)
	s := scaled{c, t, c.namespace(t)}
	var web appsv1.Deployment
	check(t, yaml.UnmarshalStrict([]byte(`
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}, annotations: {simulated.coracle.dev/cpu: 80m, simulated.coracle.dev/memory: 10Mi}}
    spec:
      containers: [{name: c, image: web, resources: {requests: {cpu: 100m}}}]`), &web))
	must(c.AppsV1().Deployments(s.ns).Create(t.Context(), &web, metav1.CreateOptions{}))(t)
	return s
}

// put applies the object at an API path.
func (s scaled) put(path, format string, args ...any) {
	s.t.Helper()
	check(s.t, s.CoreV1().RESTClient().Patch(types.ApplyPatchType).AbsPath(path).Param("fieldManager", "test").Param("force", "true").
		Body(fmt.Appendf(nil, format, args...)).Do(s.t.Context()).Error())
}

func (s scaled) autoscale(name, target, metric string) {
	s.t.Helper()
	s.put("/apis/autoscaling/v2/namespaces/"+s.ns+"/horizontalpodautoscalers/"+name, `{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: %s},
		spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: %s}, maxReplicas: 6, metrics: [%s]}}`, name, target, metric)
}

// await waits for a size, and for words in the conditions of the autoscaler "web" or in the namespace's events.
func (s scaled) await(replicas int32, words ...string) (hpa *autoscalingv2.HorizontalPodAutoscaler) {
	s.t.Helper()
	testenv.Eventually(s.t, fmt.Sprintf("web has %d replicas and says %q", replicas, words), func() (err error) {
		ctx := s.t.Context()
		hpa = must(s.AutoscalingV2().HorizontalPodAutoscalers(s.ns).Get(ctx, "web", metav1.GetOptions{}))(s.t)
		said := fmt.Sprint(hpa.Status.Conditions)
		for _, event := range must(s.CoreV1().Events(s.ns).List(ctx, metav1.ListOptions{FieldSelector: "involvedObject.kind=HorizontalPodAutoscaler"}))(s.t).Items {
			said += "\n" + event.Reason + ": " + event.Message
		}
		if web := must(s.AppsV1().Deployments(s.ns).Get(ctx, "web", metav1.GetOptions{}))(s.t); *web.Spec.Replicas != replicas || web.Status.ReadyReplicas != replicas {
			err = fmt.Errorf("it has %d of %d, and says %s", web.Status.ReadyReplicas, *web.Spec.Replicas, said)
		}
		for _, word := range words {
			if !strings.Contains(said, word) {
				err = errors.New("it says " + said)
			}
		}
		return err
	})
	return hpa
}

func cpuTarget(percent int) string {
	return fmt.Sprintf("{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: %d}}}", percent)
}

func TestAutoscalerFollowsResourceMetrics(t *testing.T) {
	s := startScaled(t)
	s.autoscale("web", "absent", cpuTarget(40))
	s.await(1, `FailedGetScale: deployments.apps "absent" not found`)
	s.autoscale("web", "web", cpuTarget(40))
	status := s.await(6, "SuccessfulRescale: New size: 2; reason: cpu resource utilization (percentage of request) above target", "TooManyReplicas").Status
	if *status.CurrentMetrics[0].Resource.Current.AverageUtilization != 80 || status.DesiredReplicas != 6 || status.LastScaleTime == nil {
		t.Errorf("the status is %v", status.String())
	}
	s.autoscale("web", "web", cpuTarget(800))
	s.await(1, "New size: 1; reason: All metrics below target")
	s.autoscale("rival", "web", cpuTarget(800))
	s.await(1, "AmbiguousSelector: pods by selector app=web are controlled by multiple HPAs")
}

func TestMetricsAPISurvivesTheMetricsServerManifest(t *testing.T) {
	s := startScaled(t)
	ctx, metrics := t.Context(), must(metricsclient.NewForConfig(s.Config))(t).MetricsV1beta1()
	s.put("/apis/apiregistration.k8s.io/v1/apiservices/v1beta1.metrics.k8s.io", `{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1beta1.metrics.k8s.io},
		spec: {group: metrics.k8s.io, version: v1beta1, service: {name: metrics-server, namespace: kube-system}, insecureSkipTLSVerify: true, groupPriorityMinimum: 100, versionPriority: 100}}`)
	wantUsage := func() error {
		pods, podsErr := metrics.PodMetricses(s.ns).List(ctx, metav1.ListOptions{LabelSelector: "app=web"})
		nodes, nodesErr := metrics.NodeMetricses().List(ctx, metav1.ListOptions{})
		if err := errors.Join(podsErr, nodesErr); err != nil || len(pods.Items) != 1 || len(nodes.Items) != 1 {
			return fmt.Errorf("got %v and %v: %w", pods, nodes, err)
		}
		for _, usage := range []corev1.ResourceList{pods.Items[0].Containers[0].Usage, nodes.Items[0].Usage} {
			if usage.Cpu().String() != "80m" || usage.Memory().String() != "10Mi" {
				return fmt.Errorf("the usage is %v", usage)
			}
		}
		_, err := metrics.PodMetricses(s.ns).Get(ctx, pods.Items[0].Name, metav1.GetOptions{})
		return err
	}
	testenv.Eventually(t, "the metrics are served", wantUsage)
	check(t, s.CoreV1().RESTClient().Delete().AbsPath("/apis/apiregistration.k8s.io/v1/apiservices/v1beta1.metrics.k8s.io").Do(ctx).Error())
	testenv.Eventually(t, "they are served after the manifest is deleted", wantUsage)

	for _, options := range []metav1.ListOptions{{LabelSelector: "app=other"}, {FieldSelector: "metadata.namespace=other"}} {
		if pods := must(metrics.PodMetricses("").List(ctx, options))(t); len(pods.Items) > 0 {
			t.Errorf("%v selects %v", options, pods.Items)
		}
	}
	if _, err := metrics.NodeMetricses().Get(ctx, "absent", metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		t.Errorf("a missing node gave %v", err)
	}
}

// metricsAdapter serves the custom and external metrics APIs. Every series is at the level that the test sets.
func (s scaled) metricsAdapter(level *atomic.Int64) {
	mux := http.NewServeMux()
	serve := func(pattern, kind, version string, items func(*http.Request) []any) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			// Writing fails only once the control plane has stopped.
			_ = json.NewEncoder(w).Encode(map[string]any{"kind": kind, "apiVersion": version, "groupVersion": version, "items": items(r)})
		})
	}
	value := func(name string) any {
		return map[string]any{"describedObject": map[string]string{"name": name}, "value": fmt.Sprint(level.Load())}
	}
	const custom, external = "custom.metrics.k8s.io/v1beta2", "external.metrics.k8s.io/v1beta1"
	serve("/apis/"+external+"/namespaces/"+s.ns+"/queue", "ExternalMetricValueList", external, func(r *http.Request) []any {
		if r.FormValue("labelSelector") != "name=jobs" {
			return nil
		}
		return []any{value("a"), value("b")}
	})
	serve("/apis/"+custom+"/namespaces/"+s.ns+"/services/front/qps", "MetricValueList", custom, func(*http.Request) []any { return []any{value("front")} })
	serve("/apis/"+custom+"/namespaces/"+s.ns+"/pods/*/qps", "MetricValueList", custom, func(r *http.Request) (items []any) {
		if pods, err := s.CoreV1().Pods(s.ns).List(r.Context(), metav1.ListOptions{LabelSelector: r.FormValue("labelSelector")}); err == nil {
			for _, pod := range pods.Items {
				items = append(items, value(pod.Name))
			}
		}
		return items
	})
	server := httptest.NewTLSServer(mux)
	s.t.Cleanup(server.Close)
	s.put("/api/v1/namespaces/"+s.ns+"/services/adapter", `{apiVersion: v1, kind: Service, metadata: {name: adapter}, spec: {type: ExternalName, externalName: localhost}}`)
	for _, groupVersion := range []string{custom, external} {
		serve("/apis/"+groupVersion, "APIResourceList", "v1", func(*http.Request) []any { return nil })
		group, version, _ := strings.Cut(groupVersion, "/")
		s.put("/apis/apiregistration.k8s.io/v1/apiservices/"+version+"."+group, `{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: %[2]s.%[1]s},
			spec: {group: %[1]s, version: %[2]s, service: {name: adapter, namespace: %s, port: %d}, insecureSkipTLSVerify: true, groupPriorityMinimum: 100, versionPriority: 100}}`,
			group, version, s.ns, server.Listener.Addr().(*net.TCPAddr).Port)
	}
}

func TestAutoscalerFollowsCustomAndExternalMetrics(t *testing.T) {
	s := startScaled(t)
	s.autoscale("web", "web", `{type: External, external: {metric: {name: queue, selector: {matchLabels: {name: jobs}}}, target: {type: AverageValue, averageValue: 10}}}`)
	s.await(1, "FailedGetExternalMetric", "unable to fetch metrics from external metrics API")
	var level atomic.Int64
	level.Store(15)
	s.metricsAdapter(&level)
	s.await(3, "external metric queue")
	s.autoscale("web", "web", `{type: Object, object: {describedObject: {apiVersion: v1, kind: Service, name: front}, metric: {name: qps}, target: {type: AverageValue, averageValue: 4}}}`)
	s.await(4)
	s.autoscale("web", "web", `{type: Pods, pods: {metric: {name: qps}, target: {type: AverageValue, averageValue: 10}}}`)
	s.await(6, "pods metric qps above target")
	level.Store(1)
	s.await(1)
}

func TestWhyAnAutoscalerHoldsItsSize(t *testing.T) {
	s := startScaled(t)
	seen := must(view.Connect(t.Context(), s.Config))(t)
	why := func(cause explain.Cause, words ...string) {
		t.Helper()
		testenv.Eventually(t, "why names "+string(cause), func() error {
			e, text := must(explain.Why(seen.View(t.Context()), "hpa", s.ns, "web"))(t), new(strings.Builder)
			e.Print(text)
			if e.Cause != cause || len(e.Gaps) > 0 || slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text.String(), word) }) {
				return fmt.Errorf("it names %s and says:\n%s", e.Cause, text)
			}
			return nil
		})
	}
	s.autoscale("web", "absent", cpuTarget(40))
	why(explain.NoScaleTarget, `"absent" not found`)
	s.autoscale("web", "web", "{type: Resource, resource: {name: memory, target: {type: Utilization, averageUtilization: 50}}}")
	why(explain.NoMetrics, "missing request for memory")
	s.autoscale("web", "web", cpuTarget(40))
	why(explain.ScalingLimited, "maximum of 6 replicas", "cpu is 80% against a target of 40%, a ratio of 2.00.", "6 pods times 2.00, rounded up, asks for 12.")
	testenv.Eventually(t, "the controller has come to the same size", func() error {
		var history autoscaler.History
		err := seen.View(t.Context()).Ask(t.Context(), autoscaler.HistoryPath+s.ns+"/web", &history)
		if err == nil && !slices.ContainsFunc(history.Recommendations, func(e autoscaler.Entry) bool { return e.Replicas == 12 }) {
			return fmt.Errorf("it has %v", history.Recommendations)
		}
		return err
	})
	check(t, s.CoreV1().RESTClient().Patch(types.MergePatchType).AbsPath("/apis/autoscaling/v2/namespaces", s.ns, "horizontalpodautoscalers/web").
		Body([]byte(`{"spec": {"behavior": {"scaleDown": {"stabilizationWindowSeconds": 3600}}}}`)).Do(t.Context()).Error())
	s.autoscale("web", "web", cpuTarget(160))
	why(explain.Stabilizing, "at 6 replicas although its metrics ask for 3", "in the last 24s", "12 was asked for at", "the size changes in the first period after")
	s.autoscale("web", "web", cpuTarget(75))
	s.autoscale("rival", "web", cpuTarget(75))
	why(explain.SharedTarget, "rival", "within the tolerance")
}
