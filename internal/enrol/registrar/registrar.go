// Package registrar is a server's side of enrolment: it lets machines with a
// token in, gives each a Node with a pod range, and certifies their keys.
package registrar

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/netip"
	"sync"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"

	"github.com/coracle/coracle/internal/enrol"
	"github.com/coracle/coracle/internal/limit/httplimit"
	"github.com/coracle/coracle/internal/network/addressing"
	"github.com/coracle/coracle/internal/pki"
	"github.com/coracle/coracle/internal/timescale"
)

// Server is one that serves the cluster, or once did.
type Server struct {
	Address netip.AddrPort `json:"address"`
	// Hosts are the further names and addresses in its certificate.
	Hosts []string `json:"hosts,omitempty"`
	Live  bool     `json:"-"`
}

// Config is what a registrar works with.
type Config struct {
	Client    kubernetes.Interface
	Authority *pki.Authority
	Network   addressing.Plan
	TimeScale timescale.Scale
	// Life is how long a node's certificates last.
	Life    time.Duration
	Servers func(context.Context) ([]Server, error)
}

type registrar struct {
	Config
	// placing lets one machine at a time choose a pod range. Among servers, the API refuses the second of two that chose the same.
	placing sync.Mutex
}

// maxJoining keeps strangers' requests from taking the places that the API has for writes.
const maxJoining = 100

// Install adds the routes, which expect requests that the API server has authorized.
func Install(routes *http.ServeMux, config Config) {
	r := &registrar{Config: config}
	routes.Handle("POST "+enrol.JoinPath, httplimit.Requests(handle(r.join), maxJoining))
	routes.Handle("POST "+enrol.RenewPath, handle(r.renew))
	routes.Handle("POST "+enrol.LeavePath, handle(r.leave))
	routes.Handle("GET "+enrol.ServersPath, handle(func(request *http.Request, _ struct{}) (any, error) { return r.serverList(request) }))
}

// Access lets anyone ask to join, and nodes use the other routes.
func Access() (roles []*rbacv1.ClusterRole, bindings []*rbacv1.ClusterRoleBinding) {
	grant := func(name string, groups []string, rules ...rbacv1.PolicyRule) {
		meta := metav1.ObjectMeta{Name: name}
		binding := &rbacv1.ClusterRoleBinding{ObjectMeta: meta, RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: name}}
		for _, group := range groups {
			binding.Subjects = append(binding.Subjects, rbacv1.Subject{APIGroup: rbacv1.GroupName, Kind: rbacv1.GroupKind, Name: group})
		}
		roles, bindings = append(roles, &rbacv1.ClusterRole{ObjectMeta: meta, Rules: rules}), append(bindings, binding)
	}
	grant("system:coracle:joining-machine", []string{user.AllUnauthenticated},
		rbacv1.PolicyRule{Verbs: []string{"post"}, NonResourceURLs: []string{enrol.JoinPath}})
	grant("system:coracle:joined-node", []string{user.NodesGroup},
		rbacv1.PolicyRule{Verbs: []string{"post"}, NonResourceURLs: []string{enrol.RenewPath, enrol.LeavePath}},
		rbacv1.PolicyRule{Verbs: []string{"get"}, NonResourceURLs: []string{enrol.ServersPath}})
	return roles, bindings
}

func handle[T any](answer func(*http.Request, T) (any, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		var question T
		if request.Method == http.MethodPost {
			if err := json.NewDecoder(http.MaxBytesReader(w, request.Body, enrol.MaxMessage)).Decode(&question); err != nil {
				fail(w, http.StatusBadRequest, "read the request: "+err.Error())
				return
			}
		}
		body, err := answer(request, question)
		switch {
		case errors.As(err, new(enrol.Refusal)):
			klog.FromContext(request.Context()).Info("Refused a machine", "from", request.RemoteAddr, "why", err)
			fail(w, http.StatusForbidden, err.Error())
		case err != nil:
			fail(w, http.StatusServiceUnavailable, err.Error())
		default:
			respond(w, http.StatusOK, body)
		}
	})
}

func fail(w http.ResponseWriter, code int, message string) {
	respond(w, code, metav1.Status{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, Status: metav1.StatusFailure, Code: int32(code), Message: message})
}

func respond(w http.ResponseWriter, code int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body) // only the client can fail it
}

func source(request *http.Request) netip.Addr {
	from, _ := netip.ParseAddrPort(request.RemoteAddr) // not valid for a client in this process
	return from.Addr().Unmap()
}

// serverList leaves out the servers on loopback, for a machine that is elsewhere.
func (r *registrar) serverList(request *http.Request) (list enrol.ServerList, err error) {
	servers, err := r.Servers(request.Context())
	for _, server := range servers {
		if server.Live && (!server.Address.Addr().IsLoopback() || source(request).IsLoopback()) {
			list.Servers = append(list.Servers, server.Address.String())
		}
	}
	return list, err
}
