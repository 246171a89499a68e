package integration

import (
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/jsonpath"
	"sigs.k8s.io/yaml"

	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/testenv"
	"github.com/coracle/coracle/internal/timescale"
)

// stage is a control plane with no agents, where the test plays their part.
// Objects are named RESOURCE/NAME, and are in the default namespace.
type stage struct {
	*cluster
	t *testing.T
}

// noTimers stretches upstream's timers, so that nothing happens because one ran out.
const noTimers timescale.Scale = 0.01

func newStage(t *testing.T, scale timescale.Scale) stage {
	t.Parallel()
	return stage{startCluster(t, func(c *spec.Cluster) { c.TimeScale = scale }), t}
}

var stageResources = map[string]struct{ root, apiVersion, kind string }{
	"nodes":                     {"/api/v1", "v1", "Node"},
	"persistentvolumes":         {"/api/v1", "v1", "PersistentVolume"},
	"pods":                      {"/api/v1/namespaces/default", "v1", "Pod"},
	"events":                    {"/api/v1/namespaces/default", "v1", "Event"},
	"persistentvolumeclaims":    {"/api/v1/namespaces/default", "v1", "PersistentVolumeClaim"},
	"statefulsets":              {"/apis/apps/v1/namespaces/default", "apps/v1", "StatefulSet"},
	"deployments":               {"/apis/apps/v1/namespaces/default", "apps/v1", "Deployment"},
	"daemonsets":                {"/apis/apps/v1/namespaces/default", "apps/v1", "DaemonSet"},
	"poddisruptionbudgets":      {"/apis/policy/v1/namespaces/default", "policy/v1", "PodDisruptionBudget"},
	"priorityclasses":           {"/apis/scheduling.k8s.io/v1", "scheduling.k8s.io/v1", "PriorityClass"},
	"storageclasses":            {"/apis/storage.k8s.io/v1", "storage.k8s.io/v1", "StorageClass"},
	"leases":                    {"/apis/coordination.k8s.io/v1/namespaces/kube-node-lease", "coordination.k8s.io/v1", "Lease"},
	"customresourcedefinitions": {"/apis/apiextensions.k8s.io/v1", "apiextensions.k8s.io/v1", "CustomResourceDefinition"},
	"herds":                     {"/apis/example.com/v1/namespaces/default", "example.com/v1", "Herd"},
}

func stagePath(object string) string {
	resource, _, _ := strings.Cut(object, "/")
	return path.Join(stageResources[resource].root, object)
}

// tryPut applies the fields, which are YAML in flow style without its outer braces.
func (s stage) tryPut(object, fields string) error {
	resource, name, _ := strings.Cut(object, "/")
	body := map[string]any{}
	if err := yaml.Unmarshal([]byte("{"+fields+"}"), &body); err != nil {
		return err
	}
	metadata, _ := body["metadata"].(map[string]any)
	if metadata == nil {
		metadata = map[string]any{}
	}
	metadata["name"] = name
	body["apiVersion"], body["kind"], body["metadata"] = stageResources[resource].apiVersion, stageResources[resource].kind, metadata
	data, err := json.Marshal(body)
	if err != nil {
		return err
	}
	return s.raw().Patch(types.ApplyPatchType).AbsPath(stagePath(object)).Param("fieldManager", "test").Body(data).Do(s.t.Context()).Error()
}

func (s stage) raw() rest.Interface { return s.CoreV1().RESTClient() }

func (s stage) put(object, format string, args ...any) {
	s.t.Helper()
	check(s.t, s.tryPut(object, fmt.Sprintf(format, args...)))
}

func (s stage) patch(object, format string, args ...any) {
	s.t.Helper()
	data := must(yaml.YAMLToJSON(fmt.Appendf(nil, "{"+format+"}", args...)))(s.t)
	check(s.t, s.raw().Patch(types.StrategicMergePatchType).AbsPath(stagePath(object)).Body(data).Do(s.t.Context()).Error())
}

// remove deletes an object with no grace period.
func (s stage) remove(object string) {
	s.t.Helper()
	check(s.t, s.raw().Delete().AbsPath(stagePath(object)).Param("gracePeriodSeconds", "0").Do(s.t.Context()).Error())
}

// read prints a JSONPath template, or else the error.
func (s stage) read(object, template string) string {
	var value any
	var out strings.Builder
	printer := jsonpath.New("").AllowMissingKeys(true)
	check(s.t, printer.Parse(template))
	data, err := s.raw().Get().AbsPath(stagePath(object)).DoRaw(s.t.Context())
	if err != nil {
		return string(apierrors.ReasonForError(err))
	}
	check(s.t, json.Unmarshal(data, &value))
	check(s.t, printer.Execute(&out, value))
	return out.String()
}

func (s stage) await(object, template, pattern string) {
	s.t.Helper()
	want := regexp.MustCompile(pattern)
	testenv.Eventually(s.t, fmt.Sprintf("%s of %s matches %q", template, object, pattern), func() error {
		if got := s.read(object, template); !want.MatchString(got) {
			return fmt.Errorf("it is %q", got)
		}
		return nil
	})
}

func (s stage) want(object, template, want string) {
	s.t.Helper()
	if got := s.read(object, template); got != want {
		s.t.Errorf("%s of %s is %q, want %q", template, object, got, want)
	}
}

func (s stage) awaitGone(object string) {
	s.t.Helper()
	s.await(object, "{.metadata.finalizers}", "^NotFound$")
}

func (s stage) awaitEvent(name, pattern string) {
	s.t.Helper()
	s.await("events", `{range .items[?(@.involvedObject.name=="`+name+`")]}{.reason}: {.message}{"\n"}{end}`, pattern)
}

// node adds a Ready node with two CPUs.
func (s stage) node(name string) {
	s.t.Helper()
	s.put("nodes/"+name, "metadata: {labels: {kubernetes.io/hostname: %s}}", name)
	s.patch("nodes/"+name+"/status", "status: {allocatable: {cpu: 2, memory: 1Gi, pods: 100}, conditions: [{type: Ready, status: 'True'}]}")
	s.await("nodes/"+name, "{.spec.taints}", "^$")
}

// pod adds a pod that is labelled app=web if its name is such as web-1.
func (s stage) pod(name, cpu, fields string) {
	s.t.Helper()
	app, _, _ := strings.Cut(name, "-")
	s.put("pods/"+name, "metadata: {labels: {app: %s}}, spec: {containers: [{name: c, image: i, resources: {requests: {cpu: %s}}}], %s}", app, cpu, fields)
}

func (s stage) run(pod string) {
	s.t.Helper()
	s.await("pods/"+pod, "{.spec.nodeName}", ".")
	s.patch("pods/"+pod+"/status", "status: {phase: Running, conditions: [{type: Ready, status: 'True'}]}")
}

func (s stage) awaitOn(pod, node string) {
	s.t.Helper()
	s.await("pods/"+pod, "{.spec.nodeName}", "^"+node+"$")
}

func (s stage) awaitUnschedulable(pod, pattern string) {
	s.t.Helper()
	s.await("pods/"+pod, `{.status.conditions[?(@.reason=="Unschedulable")].message}`, pattern)
}
