// Package express serves the few writes that make up most of a busy cluster's
// requests: those for pods, events, leases and the status of nodes and workloads.
//
// They pass through the same authentication, authorization, admission, validation
// and storage as any other. They are spared the general handlers' routing, two
// further goroutines, copies of the object, and field manager (see ownership).
// A request with anything unusual about it is handed to those handlers, so each
// refusal of a malformed request has one source.
package express

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/endpoints/filters"
	"k8s.io/apiserver/pkg/endpoints/request"
	genericapiserver "k8s.io/apiserver/pkg/server"
	serverfilters "k8s.io/apiserver/pkg/server/filters"

	"github.com/coracle/coracle/internal/api/kinds/kind"
)

// largestBody leaves the limits on size to the general handlers.
const largestBody = 256 << 10

// Config is what the general handlers were built from.
type Config struct {
	Scheme *runtime.Scheme
	Codecs serializer.CodecFactory
	Stores kind.Stores
	// Equivalents tells admission which resources are other names for a request's.
	Equivalents runtime.EquivalentResourceMapper
}

type routeKey struct{ verb, group, resource, subresource string }

// hot are the writes that every pod or node causes, each in version v1 of its group.
var hot = []routeKey{
	{"create", "", "pods", ""},
	{"create", "", "pods", "binding"},
	{"update", "", "pods", "status"},
	{"create", "", "events", ""},
	{"update", "", "nodes", "status"},
	{"update", "coordination.k8s.io", "leases", ""},
	{"update", "apps", "replicasets", "status"},
	{"update", "apps", "deployments", "status"},
}

// Lane is an API server's handler chain with the short way beside it.
type Lane struct {
	Config
	server     *genericapiserver.Config
	interfaces admission.ObjectInterfaces
	routes     map[routeKey]*route
	types      func() (managedfields.TypeConverter, error)
	// general and short are the two chains. rest is what remains of general for a request that short has authorized.
	general, short, rest http.Handler
}

// NewLane is a BuildHandlerChainFunc, given its first argument.
func NewLane(config Config, api http.Handler, c *genericapiserver.Config) *Lane {
	l := &Lane{
		Config: config, server: c, routes: map[routeKey]*route{},
		general: genericapiserver.DefaultBuildHandlerChain(api, c),
		rest:    serverfilters.WithTimeoutForNonLongRunningRequests(api, c.LongRunningFunc),
		interfaces: &admission.RuntimeObjectInterfaces{
			ObjectCreater: config.Scheme, ObjectTyper: config.Scheme, ObjectDefaulter: config.Scheme, ObjectConvertor: config.Scheme,
			EquivalentResourceMapper: config.Equivalents,
		},
	}
	for _, key := range hot {
		l.routes[key] = l.newRoute(schema.GroupVersionResource{Group: key.group, Version: "v1", Resource: key.resource}, key.subresource)
	}
	l.types = l.describeTypes()
	// The filters that are left out only measure, trace or audit, or act on headers that match turns away.
	short := filters.WithAuthorization(http.HandlerFunc(l.serve), c.Authorization.Authorizer, c.Serializer)
	short = serverfilters.WithMaxInFlightLimit(short, c.MaxRequestsInFlight, c.MaxMutatingRequestsInFlight, c.LongRunningFunc)
	short = filters.WithAuthentication(short, c.Authentication.Authenticator, filters.Unauthorized(c.Serializer),
		c.Authentication.APIAudiences, c.Authentication.RequestHeaderConfig)
	short = filters.WithWarningRecorder(short)
	short = filters.WithRequestDeadline(short, c.AuditBackend, c.AuditPolicyRuleEvaluator, c.LongRunningFunc, c.Serializer, c.RequestTimeout)
	short = filters.WithRequestReceivedTimestamp(filters.WithCacheControl(short))
	l.short = filters.WithAuditInit(serverfilters.WithPanicRecovery(short, c.RequestInfoResolver))
	return l
}

func (l *Lane) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if info := l.match(r); info != nil {
		l.serveShort(w, r, info)
	} else {
		l.general.ServeHTTP(w, r)
	}
}

func (l *Lane) serveShort(w http.ResponseWriter, r *http.Request, info *request.RequestInfo) {
	growStack(0)
	l.short.ServeHTTP(w, r.WithContext(request.WithRequestInfo(r.Context(), info)))
}

// growStack has the goroutine's stack grow once, while it is shallow, and not three times far down.
//
//go:noinline
func growStack(i int) byte {
	var frame [20 << 10]byte
	return frame[i]
}

func (l *Lane) routeOf(info *request.RequestInfo) *route {
	return l.routes[routeKey{info.Verb, info.APIGroup, info.Resource, info.Subresource}]
}

// match describes a request if it can take the short way.
func (l *Lane) match(r *http.Request) *request.RequestInfo {
	if r.Method != http.MethodPost && r.Method != http.MethodPut || r.ContentLength <= 0 || r.ContentLength > largestBody ||
		!plainHeaders(r.Header) || !plainQuery(r.URL.RawQuery) {
		return nil
	}
	info, err := l.server.RequestInfoResolver.NewRequestInfo(r)
	if err != nil || !info.IsResourceRequest {
		return nil
	}
	if route := l.routeOf(info); route == nil || !route.serves(info) || r.URL.RawPath != "" {
		return nil
	}
	return info
}

// plainAccepts are what client-go sends for an answer that is not converted.
var plainAccepts = []string{
	runtime.ContentTypeProtobuf + ", */*", runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON,
	runtime.ContentTypeJSON + ", */*", runtime.ContentTypeJSON,
}

func plainHeaders(header http.Header) bool {
	for name := range header {
		if strings.HasPrefix(name, "Impersonate-") {
			return false
		}
	}
	format := header.Get("Content-Type")
	return (format == runtime.ContentTypeProtobuf || format == runtime.ContentTypeJSON) && slices.Contains(plainAccepts, header.Get("Accept"))
}

func plainQuery(raw string) bool {
	if raw == "" {
		return true
	}
	query, err := url.ParseQuery(raw)
	for name, values := range query {
		if len(values) != 1 || name != "timeout" && (name != "fieldManager" || len(metavalidation.ValidateFieldManager(values[0], nil)) > 0) {
			return false
		}
	}
	return err == nil
}
