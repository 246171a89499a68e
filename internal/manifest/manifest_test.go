package manifest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/coracle/coracle/internal/textfile"
	"github.com/coracle/coracle/internal/textfile/savedas"
)

const pod = `apiVersion: v1
kind: Pod
metadata:
  name: web
spec:
  containers:
  - name: c
    image: nginx
    resources:
      requests:
        cpu: 250m
`

func describe(text string) string {
	clean, err := textfile.Decode([]byte(text))
	var workloads []Workload
	if err == nil {
		workloads, err = Workloads(clean)
	}
	if err != nil {
		return err.Error()
	}
	var found []string
	for _, w := range workloads {
		found = append(found, fmt.Sprintf("%s %s/%s %s", w.Kind, w.Pod.Namespace, w.Name, w.Pod.Spec.Containers[0].Resources.Requests.Cpu()))
	}
	return strings.Join(found, ", ")
}

func TestWorkloads(t *testing.T) {
	const spec = `{containers: [{name: c, image: i, resources: {requests: {cpu: 0.5}}}]}`
	edit := func(old, new string) string { return strings.Replace(pod, old, new, 1) }
	for text, want := range map[string]string{
		pod: "Pod /web 250m",
		"\ufeff" + strings.ReplaceAll(pod, "\n", "\r\n"):                           "Pod /web 250m",
		"---\n# none\n---\n{apiVersion: v1, kind: Service}\n---\n" + pod + "---\n": "Pod /web 250m",
		pod + "  hostNetwork: yes\n":                                               "Pod /web 250m",
		`{"apiVersion": "v1", "kind": "List", "items": [{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "j"}, "spec": {"containers": [{"name": "c", "image": "i"}]}}]}`: "Pod /j 0",
		pod + "---\n{apiVersion: batch/v1, kind: CronJob, metadata: {name: n, namespace: ns}, spec: {jobTemplate: {spec: {template: {spec: " + spec + "}}}}}":                    "line 13: metadata.name cannot be true or false",
		pod + "---\n{apiVersion: batch/v1, kind: CronJob, metadata: {name: c, namespace: ns}, spec: {jobTemplate: {spec: {template: {spec: " + spec + "}}}}}":                    "Pod /web 250m, CronJob ns/c 500m",
		"{apiVersion: apps/v1, kind: Deployment, metadata: {name: d, labels: &l {a: b}}, spec: {template: {metadata: {labels: *l}, spec: " + spec + "}}}":                        "Deployment /d 500m",
		"{apiVersion: v1, kind: Pod, metadata: {<<: {name: m, namespace: ns}}, <<: {spec: " + spec + "}}":                                                                        "Pod ns/m 500m",
		strings.Repeat(`{"apiVersion": "v1", "kind": "Pod", "spec": {"containers": [{"name": "c", "image": "i"}]}}`+"\n", 2):                                                     "Pod /unnamed 0, Pod /unnamed 0",

		"":                                    "it has no pod or pod template; it has no objects",
		"hello":                               "line 1: this is not a Kubernetes object",
		edit("kind: Pod", "kind: Deploymnet"): "it has no pod or pod template; it has Deploymnet (did you mean Deployment?)",
		edit("    image", "     image"):       "line 8: mapping values are not allowed",
		edit("    resources:\n      requests:\n        cpu", "  resource:\n    requests:\n      cpu"): `line 9: unknown field "spec.resource"; check its spelling and its indentation`,
		edit("      requests:\n        cpu", "    requests:\n      cpu"):                              `line 10: unknown field "spec.containers[0].requests"`,
		edit("  - name", "    name"):   "line 6: spec.containers cannot be a mapping",
		edit("250m", "1 core"):         `line 11: cpu is "1 core", which is not a quantity`,
		edit("250m", "'1e-999999999'"): `line 11: cpu is "1e-999999999", which is not a quantity`,
		pod + "  volumes: [{name: v, emptyDir: {sizeLimit: '1e-999999999'}}]": "line 1: a quantity in this object is out of all range",
		edit("name: web", "name: '12e45678'"):                                 "Pod /12e45678 250m",
		edit("250m", "-1"):                                                    "line 11: spec.containers[0].resources.requests[cpu]: Invalid value",
		pod + "        cpu: 1\n":                                              `line 12: "cpu" is set on line 11 already`,
		"{apiVersion: apps/v1, kind: Deployment}":                             "line 1: Deployment unnamed has no spec.template",
		"{apiVersion: v1, kind: Pod, spec: &a [*a]}":                          "line 1: the anchor &a contains itself",
	} {
		if got := describe(text); !strings.HasPrefix(got, want) {
			t.Errorf("%q:\ngot  %s\nwant %s", text, got, want)
		}
	}
}

func TestEveryWayToSaveAManifestAgrees(t *testing.T) {
	for form, data := range savedas.YAML(t, pod) {
		if got := describe(string(data)); got != "Pod /web 250m" {
			t.Errorf("%s: got %s", form, got)
		}
	}
}

func FuzzWorkloads(f *testing.F) {
	f.Add(pod)
	f.Add("kind: List\nitems:\n- &d {apiVersion: apps/v1, kind: StatefulSet, spec: {template: {spec: {containers: [{name: c, image: i}]}}}}\n- *d")
	f.Fuzz(func(t *testing.T, file string) {
		workloads, err := Workloads([]byte(savedas.Decoded(file)))
		if (err == nil) == (len(workloads) == 0) {
			t.Errorf("got %d workloads and the error %v", len(workloads), err)
		}
		for _, w := range workloads {
			if w.Name == "" || len(w.Pod.Spec.Containers) == 0 {
				t.Errorf("got %+v", w)
			}
		}
	})
}
