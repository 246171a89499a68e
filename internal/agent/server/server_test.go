package server

import (
	"crypto/tls"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/coracle/coracle/internal/agent/probe"
	"github.com/coracle/coracle/internal/pki"
)

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

type noPods struct{}

func (noPods) Node() *v1.Node                       { return nil }
func (noPods) Pods() []*v1.Pod                      { return nil }
func (noPods) Pod(_, _ string) (*v1.Pod, bool)      { return nil, false }
func (noPods) Probes(string, string) []probe.Record { return nil }

// reviewer is an API server on which the token "as:NAME" is the user NAME, and the user "VERB SUBRESOURCE" may do just that on node-a.
func reviewer(w http.ResponseWriter, r *http.Request) {
	var review struct {
		Spec struct {
			authenticationv1.TokenReviewSpec
			authorizationv1.SubjectAccessReviewSpec
		}
	}
	if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
		panic(err)
	}
	name, known := strings.CutPrefix(review.Spec.Token, "as:")
	status := map[string]any{"authenticated": known, "user": map[string]string{"username": strings.ReplaceAll(name, "_", " ")}}
	if a := review.Spec.ResourceAttributes; a != nil {
		status = map[string]any{"allowed": a.Resource == "nodes" && a.Name == "node-a" && review.Spec.User == a.Verb+" "+a.Subresource}
	}
	w.Header().Set("Content-Type", "application/json")
	if err := json.NewEncoder(w).Encode(map[string]any{"status": status}); err != nil {
		panic(err)
	}
}

func TestEveryCallerIsAuthenticatedAndAuthorized(t *testing.T) {
	api := httptest.NewServer(http.HandlerFunc(reviewer))
	defer api.Close()
	ours, theirs := must(pki.NewAuthority("ours"))(t), must(pki.NewAuthority("ours"))(t)
	issue := func(by *pki.Authority, id pki.Identity) []tls.Certificate {
		return []tls.Certificate{must(must(by.Issue(id))(t).TLS())(t)}
	}
	s := must(New(Config{
		Node: "node-a", Pods: noPods{}, ClientCAs: ours.Pool(), Certificate: must(ours.Renewing(pki.Identity{Hosts: []string{"127.0.0.1"}}))(t),
		Client: must(kubernetes.NewForConfig(&rest.Config{Host: api.URL, QPS: -1, ContentConfig: rest.ContentConfig{ContentType: "application/json"}}))(t),
	}))(t)
	listener, served := must(net.Listen("tcp", "127.0.0.1:0"))(t), make(chan error)
	go func() { served <- s.Serve(t.Context(), listener) }()
	t.Cleanup(func() { must(0, <-served)(t) })

	admin, exec := pki.Identity{User: "admin", Groups: []string{"system:masters"}}, "/exec/ns/pod/c?output=1"
	for _, c := range []struct {
		certificates []tls.Certificate
		token, path  string
		want         int
	}{
		{nil, "", "/pods", 401},
		{nil, "", "/healthz", 401},
		{nil, "", "/nothing", 401},
		{nil, "forged", "/pods", 401},
		{issue(theirs, admin), "", "/pods", 401},
		{issue(ours, admin), "", "/pods", 200},
		{issue(ours, pki.Identity{User: "someone"}), "", "/pods", 403},
		{issue(ours, pki.Identity{User: "get proxy"}), "", "/pods", 200},
		{nil, "as:get_pods", "/pods", 200},
		{nil, "as:get_pods", "/containerLogs/ns/pod/c", 403},
		{nil, "as:get_proxy", "/containerLogs/ns/pod/c", 404},
		{nil, "as:get_metrics", "/metrics/probes", 200},
		{nil, "as:get_proxy", "/metrics/probes", 403},
		{nil, "as:get_metrics", "/stats/summary", 403},
		{nil, "as:get_metrics", "/metrics/../pods", 403},
		{nil, "as:get_proxy", exec, 403},
		{nil, "as:get_proxy", "/%65" + exec[2:], 403},
		{nil, "as:get_proxy", "/portForward/ns/pod", 403},
		{nil, "as:create_proxy", exec, 404},
	} {
		request := must(http.NewRequestWithContext(t.Context(), http.MethodGet, "https://"+listener.Addr().String()+c.path, nil))(t)
		if c.token != "" {
			request.Header.Set("Authorization", "Bearer "+c.token)
		}
		client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: ours.Pool(), Certificates: c.certificates}}}
		response := must(client.Do(request))(t)
		if body := must(io.ReadAll(response.Body))(t); response.StatusCode != c.want {
			t.Errorf("%s with token %q and %d certificates: got %s %s, want %d", c.path, c.token, len(c.certificates), response.Status, body, c.want)
		}
		must(0, response.Body.Close())(t)
	}
}

func TestWhichRunIsLogged(t *testing.T) {
	waiting := func(reason string) v1.ContainerState {
		return v1.ContainerState{Waiting: &v1.ContainerStateWaiting{Reason: reason}}
	}
	ended := func(id string) v1.ContainerState {
		return v1.ContainerState{Terminated: &v1.ContainerStateTerminated{ContainerID: id}}
	}
	running, none := v1.ContainerState{Running: &v1.ContainerStateRunning{}}, v1.ContainerState{}
	for _, c := range []struct {
		state, last v1.ContainerState
		previous    bool
		want        string
	}{
		{running, ended("old"), false, "now"},
		{running, ended("old"), true, "old"},
		{running, none, true, `previous terminated container "c" in pod "p" not found`},
		{ended("done"), ended("old"), false, "done"},
		{ended(""), ended("old"), false, "old"},
		{ended(""), none, false, `container "c" in pod "p" is terminated`},
		{waiting("CrashLoopBackOff"), ended("old"), false, "old"},
		{waiting("PodInitializing"), none, false, `container "c" in pod "p" is waiting to start: PodInitializing`},
		{waiting("ErrImagePull"), none, false, `container "c" in pod "p" is waiting to start: image can't be pulled`},
		{waiting("ImagePullBackOff"), none, false, `container "c" in pod "p" is waiting to start: trying and failing to pull image`},
	} {
		pod := &v1.Pod{Status: v1.PodStatus{InitContainerStatuses: []v1.ContainerStatus{{Name: "c", ContainerID: "now", State: c.state, LastTerminationState: c.last}}}}
		pod.Name = "p"
		got, err := loggedRun(pod, "c", c.previous)
		if err != nil {
			got = err.Error()
		}
		if got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestBadLogOptionsAreNamed(t *testing.T) {
	for query, want := range map[string]string{
		"tailLines=-1":               "tailLines must be",
		"limitBytes=0":               "limitBytes must be",
		"sinceSeconds=soon":          "sinceSeconds must be",
		"sinceTime=yesterday":        "RFC 3339",
		"sinceTime=x&sinceSeconds=1": "at most one",
		"stream=Both":                "stream must be",
	} {
		if _, err := logOptions(must(url.ParseQuery(query))(t), time.Now()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v", query, err)
		}
	}
}
