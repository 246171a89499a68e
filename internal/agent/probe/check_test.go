package probe

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	utilexec "k8s.io/utils/exec"

	"github.com/coracle/coracle/internal/runtime"
)

// patience is the timeout of attempts that should not time out.
const patience = time.Minute

// commands runs a command by its name.
type commands struct{}

func (commands) ExecSync(_ context.Context, _ string, cmd []string, _ time.Duration) ([]byte, []byte, error) {
	switch cmd[0] {
	case "false":
		return []byte("out "), []byte("err"), utilexec.CodeExitError{Err: errors.New("exit 1"), Code: 1}
	case "sleep":
		return nil, nil, fmt.Errorf("exec: %w", runtime.ErrTimeout)
	case "yes":
		return make([]byte, 1<<20), make([]byte, 1<<20), nil
	}
	return nil, nil, errors.New("no such file")
}

func attempt(t *testing.T, kind Type, port int32, handler v1.ProbeHandler, timeout time.Duration) Result {
	target := Target{Type: kind, PodIP: "127.0.0.1", Container: &v1.Container{Name: "c", Ports: []v1.ContainerPort{{Name: "web", ContainerPort: port}}}}
	return Prober{Runtime: commands{}, UserAgent: "kube-probe/1.34"}.Check(t.Context(), target, handler, timeout)
}

func want(t *testing.T, got Result, pattern string) {
	t.Helper()
	if !regexp.MustCompile("^" + pattern + "$").MatchString(strings.TrimSpace(string(got.Outcome) + " " + got.Output)) {
		t.Errorf("got %+v, want %s", got, pattern)
	}
}

func portOf(listener net.Listener) int32 { return int32(listener.Addr().(*net.TCPAddr).Port) }

func TestExec(t *testing.T) {
	run := func(command ...string) Result {
		return attempt(t, Liveness, 0, v1.ProbeHandler{Exec: &v1.ExecAction{Command: command}}, time.Second)
	}
	want(t, run("false"), "Failure out err")
	want(t, run("sleep", "5"), `Failure command timed out: "sleep 5" timed out after 1s`)
	want(t, run("nope"), "Unknown no such file")
	if got := run("yes"); got.Outcome != Success || len(got.Output) != maxOutput {
		t.Errorf("a flood gives %s and %d bytes", got.Outcome, len(got.Output))
	}
}

func TestHTTP(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("/ok", func(w http.ResponseWriter, r *http.Request) {
		if r.UserAgent() != "kube-probe/1.34" || r.Header.Get("Accept") != "*/*" {
			w.WriteHeader(http.StatusTeapot)
		}
	})
	mux.HandleFunc("shop.test/picky", func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("deep") != "1" || r.Header.Get("X-Key") != "k" || r.Header.Values("Accept") != nil {
			w.WriteHeader(http.StatusTeapot)
		}
	})
	mux.Handle("/moved", http.RedirectHandler("/missing", http.StatusFound))
	mux.Handle("/loop", http.RedirectHandler("/loop", http.StatusFound))
	mux.Handle("/away", http.RedirectHandler("//localhost/missing", http.StatusFound))
	mux.HandleFunc("/slow", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	mux.HandleFunc("/endless", func(w http.ResponseWriter, _ *http.Request) {
		for _, err := w.Write(nil); err == nil; _, err = w.Write(make([]byte, 4096)) {
		}
	})
	plain, secure := httptest.NewServer(mux), httptest.NewTLSServer(mux)
	defer plain.Close()
	defer secure.Close()
	get := func(kind Type, path string, timeout time.Duration, headers ...v1.HTTPHeader) Result {
		action := &v1.HTTPGetAction{Path: path, Port: intstr.FromString("web"), HTTPHeaders: headers}
		return attempt(t, kind, portOf(plain.Listener), v1.ProbeHandler{HTTPGet: action}, timeout)
	}
	want(t, get(Readiness, "/ok", patience), "Success")
	want(t, get(Readiness, "ok", patience), "Success")
	want(t, get(Readiness, "/endless", patience), "Success")
	want(t, get(Readiness, "/picky?deep=1", patience,
		v1.HTTPHeader{Name: "Host", Value: "shop.test"}, v1.HTTPHeader{Name: "x-key", Value: "k"}, v1.HTTPHeader{Name: "Accept"}), "Success")
	want(t, get(Readiness, "/moved", patience), "Failure HTTP probe failed with statuscode: 404")
	want(t, get(Readiness, "/loop", patience), "Failure .*stopped after 10 redirects")
	want(t, get(Readiness, "/away", patience), "Warning Probe terminated redirects, Response body: .*")
	want(t, get(Readiness, "/slow", 50*time.Millisecond), `Failure Get "http://127.0.0.1:\d+/slow": .*Client.Timeout exceeded.*`)
	want(t, get("", "/missing", 0), "Success")
	tls := &v1.HTTPGetAction{Path: "/ok", Scheme: v1.URISchemeHTTPS, Port: intstr.FromInt32(portOf(secure.Listener))}
	want(t, attempt(t, Readiness, 0, v1.ProbeHandler{HTTPGet: tls}, patience), "Success")
}

func TestGRPCAndTCP(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server, states := grpc.NewServer(), health.NewServer()
	healthpb.RegisterHealthServer(server, states)
	states.SetServingStatus("sick", healthpb.HealthCheckResponse_NOT_SERVING)
	served := make(chan error)
	go func() { served <- server.Serve(listener) }()
	port := portOf(listener)
	ask := func(service string) Result {
		return attempt(t, Liveness, port, v1.ProbeHandler{GRPC: &v1.GRPCAction{Port: port, Service: &service}}, patience)
	}
	connect := func(name string) Result {
		return attempt(t, Liveness, port, v1.ProbeHandler{TCPSocket: &v1.TCPSocketAction{Port: intstr.FromString(name)}}, patience)
	}
	want(t, ask(""), "Success")
	want(t, ask("sick"), `Failure service unhealthy \(responded with "NOT_SERVING"\)`)
	want(t, ask("other"), "Failure error: health rpc probe failed: .*NotFound.*")
	want(t, connect("web"), "Success")
	want(t, connect("typo"), `Unknown container c has no port "typo"`)
	server.Stop()
	if err := <-served; err != nil {
		t.Fatal(err)
	}
	want(t, ask(""), "Failure timeout: failed to connect service .*")
	want(t, connect("web"), `Failure dial tcp 127.0.0.1:\d+: connect: connection refused`)
}
