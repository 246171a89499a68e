package rehearse

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/coracle/coracle/internal/view"
)

// object is YAML in flow style without its outer braces, and its resource.
type object struct{ resource, fields string }

type objects = []object

// forbidden makes listing a resource fail.
func forbidden(resource string) objects { return objects{{resource: resource}} }

func named(resource, name, fields string) objects {
	return objects{{resource, fmt.Sprintf("metadata: {name: %s, namespace: ns, uid: %[1]s}, %s", name, fields)}}
}

// nodes have 4 CPUs each.
func nodes(names ...string) (all objects) {
	for _, name := range names {
		all = append(all, object{"nodes", fmt.Sprintf(`metadata: {name: %s, labels: {kubernetes.io/hostname: %[1]s}},
			status: {allocatable: {cpu: 4, memory: 8Gi, pods: 110}, conditions: [{type: Ready, status: 'True'}]}`, name)})
	}
	return all
}

const tolerant = "tolerations: [{key: node.kubernetes.io/unreachable, operator: Exists, tolerationSeconds: 300}]"

// app is a controller, or none for the kind "", with a Ready pod on each of the nodes.
func app(kind, name, on, cpu, spec string) (all objects) {
	owner, version := "", map[string]string{"Job": "batch/v1", "Herd": "example.com/v1"}[kind]
	if kind != "" {
		owner = fmt.Sprintf("{apiVersion: %s, kind: %s, name: %s, uid: %[3]s, controller: true}", cmp.Or(version, "apps/v1"), kind, name)
		all = named(strings.ToLower(kind)+"s", name, fmt.Sprintf("spec: {replicas: %d, parallelism: 1, backoffLimit: 0, selector: {matchLabels: {app: %s}}}", len(strings.Fields(on)), name))
	}
	for i, node := range strings.Fields(on) {
		all = append(all, object{"pods", fmt.Sprintf(`metadata: {name: %s-%d, uid: %[1]s-%[2]d, namespace: ns, labels: {app: %[1]s}, ownerReferences: [%[3]s], finalizers: [batch.kubernetes.io/job-tracking]},
			status: {phase: Running, conditions: [{type: Ready, status: 'True'}]},
			spec: {nodeName: %s, containers: [{name: c, resources: {requests: {cpu: %s}}}], %s}`, name, i, owner, node, cpu, spec)})
	}
	return all
}

func service(name string) objects {
	return named("services", name, "spec: {selector: {app: "+name+"}}")
}

func budget(name, limit string) objects {
	return named("poddisruptionbudgets", name, "spec: {selector: {matchLabels: {app: "+name+"}}, "+limit+"}")
}

// serve shows objects through an API server that can only list.
func serve(t *testing.T, cluster ...objects) *view.View {
	kinds := map[string]schema.GroupVersionKind{}
	for kind := range scheme.Scheme.AllKnownTypes() {
		resource, _ := meta.UnsafeGuessKindToResource(kind)
		kinds[resource.GroupVersion().String()+"/"+resource.Resource] = kind
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			t.Errorf("%s %s", r.Method, r.URL)
		}
		_, at, _ := strings.Cut(strings.Replace(r.URL.Path[1:], "/namespaces/ns/", "/", 1), "/")
		kind, items := kinds[at], []json.RawMessage{}
		for _, obj := range slices.Concat(cluster...) {
			if obj.resource != path.Base(at) {
				continue
			}
			item, err := yaml.YAMLToJSON([]byte("{" + obj.fields + "}"))
			if err != nil {
				t.Errorf("%s: %v", obj.fields, err)
			}
			if items = append(items, item); obj.fields == "" {
				http.Error(w, "forbidden", http.StatusForbidden)
				return
			}
		}
		body := map[string]any{"apiVersion": kind.GroupVersion().String(), "kind": kind.Kind + "List", "items": items}
		if kind.Empty() {
			body = map[string]any{"apiVersion": "v1", "kind": "Namespace", "gitVersion": "v1.34.0+coracle"}
		}
		w.Header().Set("Content-Type", "application/json")
		if err := json.NewEncoder(w).Encode(body); err != nil {
			t.Error(err)
		}
	}))
	t.Cleanup(server.Close)
	c, err := view.Connect(t.Context(), &rest.Config{Host: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	return c.View(t.Context())
}

// wantText checks that a report has each of the texts, in order, whatever its spacing.
func wantText(t *testing.T, print func(io.Writer), texts ...string) {
	t.Helper()
	var report strings.Builder
	print(&report)
	rest := strings.Join(strings.Fields(report.String()), " ")
	for _, text := range texts {
		var found bool
		if _, rest, found = strings.Cut(rest, text); !found {
			t.Fatalf("no %q at its place in:\n%s", text, &report)
		}
	}
}
