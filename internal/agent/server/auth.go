package server

import (
	"crypto/x509"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/authenticatorfactory"
	"k8s.io/apiserver/pkg/authentication/group"
	"k8s.io/apiserver/pkg/authentication/request/union"
	x509request "k8s.io/apiserver/pkg/authentication/request/x509"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"
)

// How long the API server's answers are remembered, as the kubelet's defaults.
const (
	tokenTTL = 2 * time.Minute
	allowTTL = 5 * time.Minute
	denyTTL  = 30 * time.Second
)

// guard admits the callers who may use this node's subresources, as the API server sees it.
type guard struct {
	node          string
	authenticator authenticator.Request
	// authorizer is built for the first caller who needs it: it brings a CEL environment.
	authorizer func() (authorizer.Authorizer, error)
}

func newGuard(node string, client kubernetes.Interface, clientCAs *x509.CertPool) (*guard, error) {
	retry := &wait.Backoff{Duration: 500 * time.Millisecond, Factor: 1.5, Jitter: 0.2, Steps: 5}
	tokens, _, err := authenticatorfactory.DelegatingAuthenticatorConfig{
		TokenAccessReviewClient: client.AuthenticationV1(), CacheTTL: tokenTTL, WebhookRetryBackoff: retry,
	}.New()
	if err != nil {
		return nil, err
	}
	verify := x509request.DefaultVerifyOptions()
	verify.Roots = clientCAs
	certificates := group.NewAuthenticatedGroupAdder(x509request.New(verify, x509request.CommonNameUserConversion))
	reviews := authorizerfactory.DelegatingAuthorizerConfig{
		SubjectAccessReviewClient: client.AuthorizationV1(), AllowCacheTTL: allowTTL, DenyCacheTTL: denyTTL, WebhookRetryBackoff: retry,
	}
	return &guard{node: node, authenticator: union.New(certificates, tokens), authorizer: sync.OnceValues(reviews.New)}, nil
}

func (g *guard) protect(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller, known, err := g.authenticator.AuthenticateRequest(r)
		if err != nil {
			klog.FromContext(r.Context()).Error(err, "Could not authenticate a request", "from", r.RemoteAddr)
		}
		if err != nil || !known {
			http.Error(w, "Unauthorized", http.StatusUnauthorized)
			return
		}
		verb, subresources := access(r)
		allowed, err := g.allows(r, caller.User, verb, subresources)
		what := fmt.Sprintf("(user=%s, verb=%s, resource=nodes, subresource(s)=%v)", caller.User.GetName(), verb, subresources)
		switch {
		case allowed:
			next.ServeHTTP(w, r)
		case err != nil:
			klog.FromContext(r.Context()).Error(err, "Could not authorize a request", "access", what)
			http.Error(w, "Authorization error "+what, http.StatusInternalServerError)
		default:
			http.Error(w, "Forbidden "+what, http.StatusForbidden)
		}
	})
}

func (g *guard) allows(r *http.Request, caller user.Info, verb string, subresources []string) (bool, error) {
	if slices.Contains(caller.GetGroups(), user.SystemPrivilegedGroup) {
		return true, nil // the API server would say so whatever its roles are
	}
	reviewer, err := g.authorizer()
	if err != nil {
		return false, err
	}
	for _, subresource := range subresources {
		decision, _, err := reviewer.Authorize(r.Context(), authorizer.AttributesRecord{
			User: caller, Verb: verb, ResourceRequest: true, Path: r.URL.Path,
			APIVersion: "v1", Resource: "nodes", Subresource: subresource, Name: g.node,
		})
		if err != nil || decision == authorizer.DecisionAllow {
			return err == nil, err
		}
	}
	return false, nil
}

// access is the verb that a request needs, on any one of these subresources of the node.
func access(r *http.Request) (verb string, subresources []string) {
	switch r.Method {
	case http.MethodGet, http.MethodHead:
		verb = "get"
	case http.MethodPost:
		verb = "create"
	case http.MethodPut:
		verb = "update"
	default:
		verb = strings.ToLower(r.Method)
	}
	switch root, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/"); root {
	case "stats", "metrics":
		return verb, []string{root}
	case "pods", "healthz", "configz":
		return verb, []string{root, "proxy"}
	case "exec", "attach", "portForward":
		// A WebSocket starts with GET, but the right to read must not run commands.
		return "create", []string{"proxy"}
	}
	return verb, []string{"proxy"}
}
