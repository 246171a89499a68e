package api

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	extensionsserver "k8s.io/apiextensions-apiserver/pkg/apiserver"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/endpoints/discovery/aggregated"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/features"
	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/filters"
	"k8s.io/apiserver/pkg/server/healthz"
	"k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/tools/cache"
	aggregatorserver "k8s.io/kube-aggregator/pkg/apiserver"
	aggregatorscheme "k8s.io/kube-aggregator/pkg/apiserver/scheme"

	"github.com/coracle/coracle/internal/api/aggregation"
	"github.com/coracle/coracle/internal/api/bootstrap"
	"github.com/coracle/coracle/internal/api/connect"
	"github.com/coracle/coracle/internal/api/express"
	"github.com/coracle/coracle/internal/api/openapi"
	"github.com/coracle/coracle/internal/atomicfile"
	"github.com/coracle/coracle/internal/pki"
	"github.com/coracle/coracle/internal/token"
	"github.com/coracle/coracle/internal/version"
)

// chain is three servers, as upstream's. Each passes on what it does not
// serve: the aggregator to the built-in kinds, and those to custom resources.
type chain struct {
	aggregator *aggregatorserver.APIAggregator
	builtIn    *genericapiserver.GenericAPIServer
	custom     *extensionsserver.CustomResourceDefinitions
	registrar  *aggregation.Registrar
	lane       *express.Lane
}

func (s *Server) newChain(p *parts) (_ *chain, err error) {
	schemas := openapi.NewSchemas(version.Kubernetes, p.scheme, extensionsserver.Scheme, aggregatorscheme.Scheme)
	discovery := aggregated.NewResourceManager("apis")
	v3 := schemas.V3()
	gates := feature.DefaultMutableFeatureGate.DeepCopy()
	// Kubernetes 1.34 has only the verb impersonate.
	if err := gates.SetFromMap(map[string]bool{string(features.ConstrainedImpersonation): false}); err != nil {
		return nil, err
	}
	config := func(scheme *runtime.Scheme, codecs serializer.CodecFactory) *genericapiserver.RecommendedConfig {
		config := s.genericConfig(p, codecs)
		config.OpenAPIV3Config, config.AggregatedDiscoveryGroupManager, config.FeatureGate = v3, discovery, gates
		config.RESTOptionsGetter = s.store.Typed(scheme, codecs)
		return config
	}
	c := &chain{}
	if c.custom, err = s.newCustomServer(config(extensionsserver.Scheme, extensionsserver.Codecs), p.network); err != nil {
		return nil, fmt.Errorf("serve custom resources: %w", err)
	}
	s.cleanups = append(s.cleanups, c.custom.Informers.Shutdown)
	builtIn := config(p.scheme, p.codecs)
	if c.builtIn, err = builtIn.Complete().New("kube-apiserver", c.custom.GenericAPIServer); err != nil {
		return nil, err
	}
	if err := installGroups(c.builtIn, p); err != nil {
		return nil, fmt.Errorf("serve the built-in kinds: %w", err)
	}
	pair, err := s.config.Secrets.FrontProxy.IssueLasting(pki.Identity{User: bootstrap.FrontProxyUser})
	if err != nil {
		return nil, err
	}
	front := config(aggregatorscheme.Scheme, aggregatorscheme.Codecs)
	front.BuildHandlerChainFunc = func(api http.Handler, config *genericapiserver.Config) http.Handler {
		c.lane = express.NewLane(express.Config{Scheme: p.scheme, Codecs: p.codecs, Stores: p.stores, Equivalents: c.builtIn.EquivalentResourceRegistry}, api, config)
		return c.lane
	}
	if c.aggregator, err = s.newAggregator(front, c.builtIn, p.network, pair); err != nil {
		return nil, fmt.Errorf("serve aggregated APIs: %w", err)
	}
	s.cleanups = append(s.cleanups, c.aggregator.APIRegistrationInformers.Shutdown)
	c.installRoutes(p.routes, schemas, aggregation.Remotes{
		Services: c.aggregator.APIRegistrationInformers.Apiregistration().V1().APIServices().Lister(), Network: p.network, Client: pair,
	})
	c.aggregator.GenericAPIServer.Handler.NonGoRestfulMux.UnlistedHandlePrefix("/coracle/", s.config.Routes)
	c.registrar, err = aggregation.NewRegistrar(s.Loopback, slices.Collect(maps.Keys(p.stores)), discovery,
		c.aggregator.APIRegistrationInformers.Apiregistration().V1().APIServices(), c.custom.Informers.Apiextensions().V1().CustomResourceDefinitions())
	// The aggregator's own PrepareRun would build every OpenAPI document.
	c.aggregator.GenericAPIServer.PrepareRun()
	v3.Definitions = nil // every kind has taken its schema by now
	return c, err
}

func (s *Server) genericConfig(p *parts, codecs serializer.CodecFactory) *genericapiserver.RecommendedConfig {
	config := genericapiserver.NewRecommendedConfig(codecs)
	config.LoopbackClientConfig, config.SharedInformerFactory = s.Loopback, s.Informers
	config.ExternalAddress = s.config.Address.String()
	config.EffectiveVersion = newVersion()
	config.Authentication.Authenticator, config.Authentication.APIAudiences = p.authenticator, []string{token.Issuer}
	config.Authorization.Authorizer = p.access.Authorizer
	config.AdmissionControl = p.admission
	config.SkipOpenAPIInstallation = true
	config.MaxRequestsInFlight, config.MaxMutatingRequestsInFlight = 3000, 1000
	streaming := filters.BasicLongRunningRequestCheck(
		sets.NewString("watch", "proxy"), sets.NewString("attach", "exec", "proxy", "log", "portforward"))
	config.LongRunningFunc = func(r *http.Request, info *request.RequestInfo) bool {
		return r.URL.Path == BackupPath || streaming(r, info)
	}
	config.DisabledPostStartHooks.Insert(
		"max-in-flight-filter", "storage-object-count-tracker-hook", // these tick for metrics alone
		"crd-informer-synced", // this one ends the process if the server stops early
	)
	config.HealthzChecks, config.LivezChecks, config.ReadyzChecks = nil, nil, nil // the log check never stops its goroutine
	config.AddHealthChecks(healthz.PingHealthz, healthz.NamedCheck("etcd", func(r *http.Request) error { return s.store.Check(r.Context()) }))
	return config
}

func (s *Server) newCustomServer(config *genericapiserver.RecommendedConfig, network *connect.Network) (*extensionsserver.CustomResourceDefinitions, error) {
	servers := 1
	if s.store.Shared() {
		servers = 2 // with any more than one, the library gives the others time to see a definition
	}
	config.MergedResourceConfig = extensionsserver.DefaultAPIResourceConfigSource()
	return (&extensionsserver.Config{GenericConfig: config, ExtraConfig: extensionsserver.ExtraConfig{
		CRDRESTOptionsGetter: s.store.Custom(), MasterCount: servers, ServiceResolver: network, AuthResolverWrapper: network.WebhookClients,
	}}).Complete().New(genericapiserver.NewEmptyDelegate())
}

func (s *Server) newAggregator(config *genericapiserver.RecommendedConfig, next genericapiserver.DelegationTarget, network *connect.Network,
	pair pki.Pair,
) (*aggregatorserver.APIAggregator, error) {
	// The library takes its client certificate only as a file, which lies beside the authority's own key.
	// Its hook that watches the file stays on, since nothing else ends that hook's work queue.
	if err := os.MkdirAll(s.config.RunDir, 0o700); err != nil {
		return nil, err
	}
	file := filepath.Join(s.config.RunDir, "front-proxy-client.pem")
	if err := atomicfile.Write(file, slices.Concat(pair.Cert, pair.Key), 0o600); err != nil {
		return nil, err
	}
	config.MergedResourceConfig = aggregatorserver.DefaultAPIResourceConfigSource()
	return (&aggregatorserver.Config{GenericConfig: config, ExtraConfig: aggregatorserver.ExtraConfig{
		ProxyClientCertFile: file, ProxyClientKeyFile: file, ServiceResolver: network, ProxyTransport: network.Aggregated(), RejectForwardingRedirects: true,
	}}).Complete().NewWithDelegate(next)
}

// installGroups serves the stores, a group at a time.
func installGroups(server *genericapiserver.GenericAPIServer, p *parts) error {
	parameters := runtime.NewParameterCodec(p.scheme)
	groups := map[string]*genericapiserver.APIGroupInfo{}
	for version, stores := range p.stores {
		if groups[version.Group] == nil {
			groups[version.Group] = new(genericapiserver.NewDefaultAPIGroupInfo(version.Group, p.scheme, parameters, p.codecs))
		}
		groups[version.Group].VersionedResourcesStorageMap[version.Version] = stores
	}
	if err := server.InstallLegacyAPIGroup(genericapiserver.DefaultLegacyAPIPrefix, groups[""]); err != nil {
		return err
	}
	delete(groups, "")
	return server.InstallAPIGroups(slices.Collect(maps.Values(groups))...)
}

func (c *chain) installRoutes(routes map[string]http.Handler, schemas openapi.Schemas, aggregated openapi.Aggregated) {
	front := c.aggregator.GenericAPIServer.Handler
	for path, handler := range routes {
		front.NonGoRestfulMux.Handle(path, handler)
	}
	definitions := c.custom.Informers.Apiextensions().V1().CustomResourceDefinitions().Lister()
	documents := &openapi.Handler{Schemas: schemas, Aggregated: aggregated, Definitions: func() []*apiextensionsv1.CustomResourceDefinition {
		all, _ := definitions.List(labels.Everything()) // a cache cannot fail
		return all
	}}
	for _, server := range []*genericapiserver.APIServerHandler{c.builtIn.Handler, c.custom.GenericAPIServer.Handler, front} {
		for _, service := range server.GoRestfulContainer.RegisteredWebServices() {
			if server == c.builtIn.Handler || strings.HasPrefix(service.RootPath(), "/apis/") {
				documents.Routes = append(documents.Routes, service)
			}
		}
	}
	front.NonGoRestfulMux.Handle("/openapi/v2", documents)
	front.NonGoRestfulMux.Handle("/openapi/v3", documents)
	front.NonGoRestfulMux.HandlePrefix("/openapi/v3/", documents)
}

func (c *chain) handler() http.Handler { return c.aggregator.GenericAPIServer.Handler }

// start runs the libraries' controllers. They poll for their caches every
// 100 ms, so it waits for them only if discovery would be incomplete otherwise.
func (c *chain) start(ctx context.Context) error {
	front := c.aggregator.GenericAPIServer
	c.custom.Informers.Start(ctx.Done())
	c.aggregator.APIRegistrationInformers.Start(ctx.Done())
	if !cache.WaitFor(ctx, "", c.registrar.Caches()...) {
		return ctx.Err()
	}
	front.RunPostStartHooks(ctx)
	if !c.registrar.Extended() {
		return nil
	}
	return wait.PollUntilContextCancel(ctx, 2*time.Millisecond, true, func(context.Context) (bool, error) {
		return !slices.ContainsFunc(front.HealthzChecks(), func(check healthz.HealthChecker) bool {
			return strings.HasPrefix(check.Name(), "poststarthook/") && check.Check(nil) != nil
		}), nil
	})
}
