package api

import (
	"context"
	"fmt"
	"maps"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/authenticator"

	"github.com/coracle/coracle/internal/api/action"
	"github.com/coracle/coracle/internal/api/admit"
	"github.com/coracle/coracle/internal/api/allocate"
	"github.com/coracle/coracle/internal/api/authn"
	"github.com/coracle/coracle/internal/api/authz"
	"github.com/coracle/coracle/internal/api/connect"
	"github.com/coracle/coracle/internal/api/kinds"
	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/token"
)

// parts are Coracle's own pieces, which the libraries' servers are built around.
type parts struct {
	scheme        *runtime.Scheme
	codecs        serializer.CodecFactory
	stores        kind.Stores
	access        action.Access
	authenticator authenticator.Request
	admission     admission.Interface
	network       *connect.Network
	// routes are the paths outside /api and /apis.
	routes map[string]http.Handler
}

func (s *Server) assemble(ctx context.Context) (_ *chain, err error) {
	p := &parts{}
	if p.scheme, err = s.newScheme(); err != nil {
		return nil, err
	}
	p.codecs = serializer.NewCodecFactory(p.scheme)
	if p.access, err = s.newAccess(); err != nil {
		return nil, err
	}
	p.authenticator = authn.New(s.config.Secrets.Cluster.Pool(), p.access.Tokens)
	p.routes = authn.DiscoveryRoutes(p.access.Signer, s.config.Address.String())
	if p.network, err = connect.NewNetwork(s.config.Secrets.Cluster, s.config.JoinedPods, s.Informers); err != nil {
		return nil, err
	}
	s.cleanups = append(s.cleanups, p.network.Close)
	p.admission, err = admit.New(ctx, admit.Config{
		Loopback: s.Loopback, Client: s.Client, Informers: s.Informers, Version: newVersion(),
		Authorizer: p.access.Authorizer, RBAC: p.access.RBAC, Services: p.network,
		BuiltIn: func(version schema.GroupVersion) bool { return p.stores[version] != nil },
	})
	if err != nil {
		return nil, err
	}
	if err := s.openStores(ctx, p); err != nil {
		return nil, err
	}
	return s.newChain(p)
}

func (s *Server) newScheme() (*runtime.Scheme, error) {
	scheme, err := kinds.NewScheme()
	if err != nil {
		return nil, err
	}
	builder := runtime.NewSchemeBuilder(connect.AddToScheme)
	for _, extension := range s.config.Extensions {
		builder.Register(extension.AddToScheme)
	}
	return scheme, builder.AddToScheme(scheme)
}

func (s *Server) newAccess() (action.Access, error) {
	signer, err := token.NewSigner(s.config.Secrets.ServiceAccount)
	if err != nil {
		return action.Access{}, err
	}
	nodes, err := authz.NewNodes(s.Client, s.Informers)
	if err != nil {
		return action.Access{}, err
	}
	rbac := authz.NewRBAC(s.Informers)
	return action.Access{Signer: signer, Tokens: authn.NewTokens(signer, s.Client, s.Informers), Authorizer: authz.New(nodes, rbac), RBAC: rbac}, nil
}

func (s *Server) openStores(ctx context.Context, p *parts) (err error) {
	options := s.store.Typed(p.scheme, p.codecs)
	if p.stores, err = kinds.NewStores(p.scheme, options, kinds.All()); err != nil {
		return err
	}
	s.stores = p.stores
	if err := allocate.Install(ctx, p.stores, s.config.Services, s.store.Shared()); err != nil {
		return err
	}
	if err := settleWrites(ctx, p.stores, s.Informers); err != nil {
		return err
	}
	p.stores.Add(corev1.SchemeGroupVersion, "componentstatuses", newComponents(s.store.Check))
	s.deletions.install(p.stores)
	connect.Install(p.stores, p.network)
	action.Install(p.stores, p.access)
	backend := Backend{
		Scheme: p.scheme, Options: options, Stores: p.stores, Loopback: s.Loopback, Client: s.Client,
		Informers: s.Informers, Authorizer: p.access.Authorizer, Agents: p.network.Agents,
	}
	for _, extension := range s.config.Extensions {
		stores, err := extension.Stores(backend)
		if err != nil {
			return fmt.Errorf("serve an extension: %w", err)
		}
		maps.Copy(p.stores, stores)
	}
	return nil
}
