package express

import (
	"path"
	"reflect"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/klog/v2"
	"k8s.io/kube-openapi/pkg/builder3"
	"k8s.io/kube-openapi/pkg/util"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/api/ownership"
)

// route is one resource or subresource.
type route struct {
	resource    schema.GroupVersionResource
	subresource string
	kind        schema.GroupVersionKind
	namespaced  bool
	storage     rest.Storage
	// decoders are by media type. They refuse unknown fields, which earn a warning from the general handlers.
	decoders map[string]runtime.Decoder
	// tracker is made at first use, since most clusters never use some routes. It is nil if that fails.
	tracker func() *ownership.Tracker
}

func (l *Lane) newRoute(resource schema.GroupVersionResource, subresource string) *route {
	stores := l.Stores[resource.GroupVersion()]
	r := &route{
		resource: resource, subresource: subresource, storage: stores[path.Join(resource.Resource, subresource)],
		namespaced: stores[resource.Resource].(rest.Scoper).NamespaceScoped(), decoders: map[string]runtime.Decoder{},
	}
	r.kind = resource.GroupVersion().WithKind(reflect.TypeOf(r.storage.New()).Elem().Name())
	for _, format := range l.Codecs.SupportedMediaTypes() {
		r.decoders[format.MediaType] = l.Codecs.DecoderToVersion(format.StrictSerializer, kind.Internal(resource.Group))
	}
	r.tracker = sync.OnceValue(func() *ownership.Tracker {
		tracker, err := l.newTracker(r)
		if err != nil {
			klog.ErrorS(err, "Writes will take the general way", "resource", resource.Resource, "subresource", subresource)
		}
		return tracker
	})
	return r
}

// describeTypes must run before the server does, since the builder writes to maps that all its results share.
func (l *Lane) describeTypes() func() (managedfields.TypeConverter, error) {
	var names []string
	for _, r := range l.routes {
		names = append(names, util.GetCanonicalTypeName(r.storage.New()))
	}
	definitions, err := builder3.BuildOpenAPIDefinitionsForResources(l.server.OpenAPIV3Config, names...)
	return sync.OnceValues(func() (managedfields.TypeConverter, error) {
		if err != nil {
			return nil, err
		}
		return managedfields.NewTypeConverter(definitions, false)
	})
}

func (l *Lane) newTracker(r *route) (*ownership.Tracker, error) {
	types, err := l.types()
	if err != nil {
		return nil, err
	}
	var ignored *fieldpath.Set
	if resets, ok := r.storage.(rest.ResetFieldsStrategy); ok {
		ignored = resets.GetResetFields()[fieldpath.APIVersion(r.kind.GroupVersion().String())]
	}
	return ownership.NewTracker(types, r.storage.New(), r.kind, r.subresource, ignored)
}

// serves says whether a request's path is exactly one of the route's.
func (r *route) serves(info *request.RequestInfo) bool {
	prefix, scope := "/apis", ""
	if r.resource.Group == "" {
		prefix = "/api"
	}
	if r.namespaced {
		scope = "namespaces/" + info.Namespace
	}
	named := info.Verb == "update" || r.subresource != ""
	return named == (info.Name != "") && r.namespaced == (info.Namespace != "") &&
		info.Path == path.Join(prefix, r.resource.Group, r.resource.Version, scope, r.resource.Resource, info.Name, r.subresource)
}
