package integration

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/coracle/coracle/internal/pki"
)

// TestBothWaysOfWritingAnswerAlike sends the same requests to two namespaces. In one
// they name the default field validation, which is enough to take the general way.
func TestBothWaysOfWritingAnswerAlike(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	const (
		pods, events = "/api/v1/namespaces/NS/pods", "/api/v1/namespaces/NS/events"
		leases       = "/apis/coordination.k8s.io/v1/namespaces/NS/leases"
		spec         = "spec: {schedulerName: none, containers: [{name: c, image: i, ports: [{containerPort: 80}]}]}"
		owner        = "{apiVersion: example.com/v1, kind: Boat, name: b, uid: u}"
	)
	stranger := c.configFor(t, pki.Identity{User: "stranger"})
	requests := []struct {
		method, path, body string
		code               int
		as                 *rest.Config
	}{
		{"POST", pods, "metadata: {name: a, uid: mine, labels: {x: z}}, " + spec, 201, c.Config},
		{"POST", pods, "metadata: {name: a}, " + spec, 409, c.Config},
		{"POST", pods, "metadata: {name: b}, " + spec, 403, stranger},
		{"POST", pods, "metadata: {name: b}, spec: {containers: []}", 422, c.Config},
		{"POST", pods, "metadata: {name: b, namespace: other}, " + spec, 400, c.Config},
		{"POST", pods, "kind: Service, apiVersion: v1, metadata: {name: b}", 400, c.Config},
		{"POST", pods, "metadata: {name: b}, spec: {priorityClassName: none, containers: [{name: c, image: i}]}", 403, c.Config},
		{"POST", pods, "metadata: {name: b}, colour: red, " + spec, 201, c.Config},
		{"POST", pods, "metadata: {name: c, ownerReferences: [" + owner + "," + owner + "]}, " + spec, 201, c.Config},
		{"POST", pods + "?fieldManager=other", "metadata: {name: d}, " + spec, 201, c.Config},
		{"POST", pods + "?dryRun=All", "metadata: {name: e}, " + spec, 201, c.Config},
		{"PUT", pods + "/e/status", "metadata: {name: e}, " + spec, 404, c.Config},
		{"PUT", pods + "/a/status", "metadata: {name: a}, status: {phase: Running, podIPs: [{ip: 10.0.0.1}]}, " + spec, 200, c.Config},
		{"PUT", pods + "/a/status?fieldManager=second", "metadata: {name: a}, status: {phase: Failed}, " + spec, 200, c.Config},
		{"PUT", pods + "/a/status", "metadata: {name: a, resourceVersion: '1'}, " + spec, 409, c.Config},
		{"PUT", pods + "/a/status", "metadata: {name: a, uid: other}, " + spec, 409, c.Config},
		{"PUT", pods + "/a/status", "metadata: {name: b}, " + spec, 400, c.Config},
		{"POST", pods + "/d/binding", "metadata: {name: d, uid: other}, target: {name: far}", 409, c.Config},
		{"POST", pods + "/d/binding", "metadata: {name: d}, target: {name: far}", 201, c.Config},
		{"POST", events, "metadata: {name: e}, involvedObject: {kind: Pod, name: a, namespace: NS}, reason: Seen, count: 1", 201, c.Config},
		{"PUT", leases + "/l", "metadata: {name: l}, spec: {holderIdentity: me}", 201, c.Config},
		{"PUT", leases + "/l", "metadata: {name: l}, spec: {holderIdentity: you}", 422, c.Config},
	}
	varying := regexp.MustCompile(`\bns\d+\b|[0-9a-f]{8}-[0-9a-f-]{27}|\d{4}-\d\d-\d\dT[\d:]+Z|kube-api-access-\w+|"resourceVersion":"\d+"`)
	namespaces := []string{c.namespace(t), c.namespace(t)}
	for _, r := range requests {
		var answers [2]string
		for way, namespace := range namespaces {
			body := must(yaml.YAMLToJSON([]byte("{" + strings.ReplaceAll(r.body, "NS", namespace) + "}")))(t)
			request := must(http.NewRequestWithContext(t.Context(), r.method, c.Config.Host+strings.ReplaceAll(r.path, "NS", namespace), bytes.NewReader(body)))(t)
			request.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json"}, "User-Agent": {"first/1.0"}}
			if way == 1 {
				request.URL.RawQuery = strings.TrimPrefix(request.URL.RawQuery+"&fieldValidation=Warn", "&")
			}
			response := must(must(rest.HTTPClientFor(r.as))(t).Do(request))(t)
			text := must(io.ReadAll(response.Body))(t)
			check(t, response.Body.Close())
			if response.StatusCode != r.code {
				t.Errorf("%s %s {%s}: got %d %s", r.method, request.URL, r.body, response.StatusCode, text)
			}
			response.Header.Del("Date")
			response.Header.Del("Content-Length")
			answers[way] = varying.ReplaceAllString(fmt.Sprintf("%v\n%s", response.Header, text), "_")
		}
		if diff := gocmp.Diff(answers[1], answers[0]); diff != "" {
			t.Errorf("%s %s {%s} (-general +short):\n%s", r.method, r.path, r.body, diff)
		}
	}
}

// TestAWatchThatFallsBehindMissesNothing reads nothing until far more has happened than any buffer on the way holds.
func TestAWatchThatFallsBehindMissesNothing(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	const before, count = 100, 400
	client, data := c.CoreV1().ConfigMaps(c.namespace(t)), map[string]string{"filler": strings.Repeat("x", 32<<10)}
	create := func(from, to int) {
		var creating errgroup.Group
		creating.SetLimit(16)
		for i := from; i < to; i++ {
			creating.Go(func() error {
				meta := metav1.ObjectMeta{Name: fmt.Sprint("map-", i), Labels: map[string]string{"burst": "yes"}}
				_, err := client.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: meta, Data: data}, metav1.CreateOptions{})
				return err
			})
		}
		check(t, creating.Wait())
	}
	var watches []watch.Interface
	open := func(version string) {
		w := must(client.Watch(t.Context(), metav1.ListOptions{LabelSelector: "burst", ResourceVersion: version, TimeoutSeconds: new(int64(300))}))(t)
		t.Cleanup(w.Stop)
		watches = append(watches, w)
	}
	open(must(client.List(t.Context(), metav1.ListOptions{}))(t).ResourceVersion)
	create(0, before)
	open("")
	create(before, count)
	for i, w := range watches {
		var last int
		for seen := map[string]bool{}; len(seen) < count; {
			event := <-w.ResultChan()
			added, ok := event.Object.(*corev1.ConfigMap)
			if !ok || event.Type != watch.Added || seen[added.Name] {
				t.Fatalf("after %d objects, watch %d gives a %q event with a %T", len(seen), i, event.Type, event.Object)
			}
			seen[added.Name] = true
			// The second watch begins with what exists, in no order.
			version := must(strconv.Atoi(added.ResourceVersion))(t)
			if version <= last && (i == 0 || len(seen) > before) {
				t.Fatalf("watch %d gives version %d after %d", i, version, last)
			}
			last = max(last, version)
		}
	}
}
