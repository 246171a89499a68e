package api

import (
	"context"
	"net"
	"net/http"
	"net/netip"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/api/store"
	"github.com/coracle/coracle/internal/pki"
	"github.com/coracle/coracle/internal/timescale"
)

// Config is what an API server runs on.
type Config struct {
	// EtcdDir holds the objects. RunDir holds files that mean nothing once the server stops.
	EtcdDir, RunDir string
	// Store, if set, stands in for EtcdDir. The caller closes it after Wait.
	Store   *store.Store
	Secrets *pki.Secrets
	// Listeners are served with TLS, and closed when the server stops.
	Listeners []net.Listener
	// Address is where pods and nodes reach the server.
	Address netip.AddrPort
	// Endpoints, if set, lists the live servers for the kubernetes Service, in place of Address.
	Endpoints func(context.Context) ([]netip.AddrPort, error)
	// Hosts are further names and addresses for its certificate.
	Hosts []string
	// Services is the range of cluster IPs. Its first address is the server's own.
	Services netip.Prefix
	// JoinedPods is the pod range of a cluster of real machines, to which the server has no route of its own.
	JoinedPods netip.Prefix
	Extensions []Extension
	// TimeScale shortens the time for which old revisions are kept.
	TimeScale timescale.Scale
	// Roles and Bindings join the default ones.
	Roles    []*rbacv1.ClusterRole
	Bindings []*rbacv1.ClusterRoleBinding
	// Routes answers the paths under /coracle/, once a request is authorized.
	Routes http.Handler
}

// Extension serves API groups beyond the built-in kinds. Their packages must
// be listed in openapi/definitions/generate.sh.
type Extension struct {
	// AddToScheme registers the groups' types, and their internal versions.
	AddToScheme func(*runtime.Scheme) error
	// Stores builds their storage. Nothing is served yet, so it makes no request.
	Stores func(Backend) (kind.Stores, error)
	// Roles and Bindings join the default ones.
	Roles    []*rbacv1.ClusterRole
	Bindings []*rbacv1.ClusterRoleBinding
}

// Backend is what an Extension builds on.
type Backend struct {
	Scheme *runtime.Scheme
	// Options opens storage, as kinds.NewStores needs.
	Options generic.RESTOptionsGetter
	// Stores are the built-in ones.
	Stores kind.Stores
	// Loopback and Client reach this server with every right.
	Loopback   *rest.Config
	Client     kubernetes.Interface
	Informers  informers.SharedInformerFactory
	Authorizer authorizer.Authorizer
	// Agents calls the nodes' HTTPS servers, as a member of system:masters.
	Agents http.RoundTripper
}
