package explain_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/coracle/coracle/internal/explain"
	"github.com/coracle/coracle/internal/view"
)

// whyServed explains an object of a server that has only these, as YAML by path.
func whyServed(t *testing.T, kind, name string, objects map[string]string) *explain.Explanation {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := yaml.YAMLToJSON([]byte(objects[r.URL.Path]))
		if err != nil {
			t.Errorf("%s: %v", r.URL.Path, err)
		}
		if objects[r.URL.Path] == "" {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(body)
	}))
	defer server.Close()
	c, err := view.Connect(t.Context(), &rest.Config{Host: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	e, err := explain.Why(c.View(t.Context()), kind, "default", name)
	if err != nil {
		t.Fatal(err)
	}
	return e
}

// These states are brief, or come from other clusters, so they are written down and not brought about.
func TestWhyReadsAPodsStatus(t *testing.T) {
	const (
		app     = `containers: [{name: app}]`
		sidecar = `{name: side, restartPolicy: Always, readinessProbe: {}}`
		running = `state: {running: {startedAt: "2020-01-01T00:10:00Z"}}`
		ready   = `conditions: [{type: Ready, status: "True"}], containerStatuses: [{name: app, ready: true, ` + running + `}]`
		run     = `{terminated: {exitCode: 137, startedAt: "2020-01-01T00:09:00Z", finishedAt: "2020-01-01T00:09:30Z"}}`
	)
	restarted := strings.Replace(ready, "ready: true", "ready: true, restartCount: 1, lastState: "+run, 1)
	ended := func(restarts int) string {
		return fmt.Sprintf(`containerStatuses: [{name: app, restartCount: %d, state: %s}]`, restarts, run)
	}
	kills := func(count int, last string) string {
		return fmt.Sprintf(`{reason: Killing, message: Container app failed liveness probe, count: %d, lastTimestamp: "2020-01-01T00:%sZ"}`, count, last)
	}
	for name, c := range map[string]struct {
		spec, status, events, taints, renewed string
		cause                                 explain.Cause
		want                                  string
	}{
		"a sidecar that was stopped did not fail the pod": {
			spec:   app + `, initContainers: [` + sidecar + `]`,
			status: `phase: Failed, initContainerStatuses: [{name: side, state: {terminated: {exitCode: 137}}}], containerStatuses: [{name: app, state: {terminated: {exitCode: 3}}}]`,
			cause:  explain.Crashing, want: `container app exits with code 3`,
		},
		"an unready sidecar does not hide an init container": {
			spec:   app + `, initContainers: [` + sidecar + `, {name: init, restartPolicy: Never}]`,
			status: `initContainerStatuses: [{name: side, started: true, ` + running + `}, {name: init, ` + running + `}]`,
			cause:  explain.Initializing, want: `init container init \(2 of 2\)`,
		},
		"a success does not hide a failure": {
			spec:   `restartPolicy: OnFailure, containers: [{name: a}, {name: b}]`,
			status: `containerStatuses: [{name: a, state: {terminated: {exitCode: 0}}}, {name: b, state: {terminated: {exitCode: 2}}}]`,
			cause:  explain.Crashing, want: `container b exits with code 2`,
		},
		"a mount that has since worked is history": {
			spec: app,
			events: `{type: Warning, reason: FailedMount, lastTimestamp: "2020-01-01T00:00:00Z"},
 {type: Warning, reason: FailedCreatePodSandBox, eventTime: "2020-01-01T00:01:00.000000Z", series: {count: 4, lastObservedTime: "2020-01-01T00:02:00.000000Z"}}`,
			cause: explain.SandboxFailed, want: `FailedCreatePodSandBox, 4 times, first at 20.*Earlier:\s+FailedMount`,
		},
		"a probe's failure in an earlier run is not said to have passed": {
			spec: `containers: [{name: app, livenessProbe: {}}]`, status: ready,
			events: `{type: Warning, reason: Unhealthy, message: Liveness probe failed, involvedObject: {fieldPath: "spec.containers{app}"}, lastTimestamp: "2020-01-01T00:09:00Z"}`,
			cause:  explain.Healthy, want: `from an earlier run`,
		},
		"a probe that kills in the run's first second": {
			spec: app, status: ended(0), events: kills(1, "09:00"), cause: explain.KilledByProbe, want: `liveness probe kept failing`,
		},
		"a probe that kills every run, the last in its first second": {
			spec: app, status: ended(2), events: kills(3, "09:00"), cause: explain.KilledByProbe, want: `liveness probe kept failing`,
		},
		"a probe that kills in the run's last second": {
			spec: app, status: ended(2), events: kills(1, "09:30"), cause: explain.KilledByProbe, want: `liveness probe kept failing`,
		},
		"a probe that killed the run before, in the same second": {
			spec: app, status: ended(1), events: kills(1, "09:00"), cause: explain.Crashing, want: `exits with code 137`,
		},
		"a probe that killed the first run in its first second is history": {
			spec: app, status: restarted, events: kills(1, "09:00"), cause: explain.Healthy, want: `last run ended at .* because its liveness probe failed`,
		},
		"a probe that is killing this run did not end the last": {
			spec: app, status: restarted, events: kills(1, "10:05"), cause: explain.Healthy, want: `last run ended at .* with code 137`,
		},
		"a probe that is killing this run, and has killed before": {
			spec: app, status: restarted, events: kills(2, "10:05"), cause: explain.Healthy, want: `last run ended at .* because its liveness probe failed`,
		},
		"a toleration that will run out": {
			spec: app + `, tolerations: [{key: k, operator: Exists, tolerationSeconds: 60}]`, status: ready, taints: `{key: k, effect: NoExecute}`,
			cause: explain.Healthy, want: `evicted within 60s`,
		},
		"a resize that waits": {
			spec: app, status: strings.Replace(ready, "[", `[{type: PodResizePending, status: "True", reason: Deferred, message: no room}, `, 1),
			cause: explain.Healthy, want: `old resources.*no room.*when other pods leave room on worker`,
		},
		"a node that has just died": {
			spec: app, status: ready, renewed: `renewTime: "2020-01-01T00:00:00.000000Z"`,
			cause: explain.Healthy, want: `worker has not reported since`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			e := whyServed(t, "pod", "p", map[string]string{
				"/version":                          `{gitVersion: v1.34.0}`,
				"/api/v1/namespaces/default/pods/p": `{apiVersion: v1, kind: Pod, metadata: {name: p, namespace: default}, spec: {nodeName: worker, ` + c.spec + `}, status: {` + c.status + `}}`,
				"/api/v1/namespaces/default/events": `{apiVersion: v1, kind: EventList, items: [` + c.events + `]}`,
				"/api/v1/nodes/worker":              `{apiVersion: v1, kind: Node, metadata: {name: worker}, spec: {taints: [` + c.taints + `]}, status: {conditions: [{type: Ready, status: "True"}]}}`,

				"/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/worker": `{apiVersion: coordination.k8s.io/v1, kind: Lease, spec: {` + c.renewed + `}}`,
			})
			var text strings.Builder
			if e.Print(&text); e.Cause != c.cause || !regexp.MustCompile("(?s)"+c.want).MatchString(text.String()) {
				t.Errorf("want %s and %q, got %s:\n%s", c.cause, c.want, e.Cause, &text)
			}
		})
	}
}

func TestATaintedNodeIsNotSaidToTakeAnyPod(t *testing.T) {
	for _, kind := range []string{"node", "nodes.v1", "nodes.v1."} {
		e := whyServed(t, kind, "w", map[string]string{
			"/version":        `{gitVersion: v1.34.0}`,
			"/api/v1/nodes/w": `{apiVersion: v1, kind: Node, metadata: {name: w}, spec: {taints: [{key: k, effect: NoSchedule}]}, status: {conditions: [{type: Ready, status: "True"}]}}`,
		})
		if !strings.Contains(e.Summary, "only the pods that tolerate") {
			t.Errorf("%s: %s", kind, e.Summary)
		}
	}
}
