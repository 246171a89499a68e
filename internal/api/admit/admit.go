// Package admit is the admission chain: upstream's default plugins and
// NodeRestriction, in upstream's order.
package admit

import (
	"context"
	"io"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/metrics"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/component-base/compatibility"

	"github.com/coracle/coracle/internal/api/authz"
	"github.com/coracle/coracle/internal/api/connect"
)

// Config is what the plugins read. The informers must be full before the first request.
type Config struct {
	Loopback   *rest.Config
	Client     kubernetes.Interface
	Informers  informers.SharedInformerFactory
	Version    compatibility.EffectiveVersion
	Authorizer authorizer.Authorizer
	RBAC       *authz.RBAC
	// Services finds and reaches webhooks.
	Services *connect.Network
	// BuiltIn says whether the server has a group version of its own.
	BuiltIn func(schema.GroupVersion) bool
}

// New builds the chain. What it starts ends with ctx.
func New(ctx context.Context, c Config) (admission.Interface, error) {
	library, err := newLibrary(ctx, c)
	if err != nil {
		return nil, err
	}
	lifecycle, err := library.namespaceLifecycle()
	if err != nil {
		return nil, err
	}
	// Mutation runs through the whole list, and then validation does.
	chain := admission.NewChainHandler(
		lifecycle,
		limitRanger(c.Informers),
		serviceAccount(c.Client, c.Informers),
		nodeRestriction(c.Client),
		taintNewNodes(),
		podSecurity(c),
		priority(c.Informers),
		defaultTolerations(),
		storage(c.Informers),
		runtimeClass(c.Informers),
		certificates(c.Authorizer),
		defaultIngressClass(c.Informers),
		deviceAdminAccess(c.Client),
		keepBuiltInGroups(c.BuiltIn),
		preventEscalation(c.Authorizer, c.RBAC),
		library.mutatingWebhooks(),
		library.validatingPolicies(),
		library.validatingWebhooks(),
		library.resourceQuota(),
		warnOfInertFields(),
	)
	// Only the registry adds the second pass that webhooks can ask for.
	registry := admission.NewPlugins()
	registry.Register("all", func(io.Reader) (admission.Interface, error) { return chain, nil })
	noConfig, err := admission.ReadAdmissionConfiguration(nil, "", nil)
	if err != nil {
		return nil, err
	}
	reinvoking, err := registry.NewFromPlugins([]string{"all"}, noConfig, admission.PluginInitializers{}, nil)
	return metrics.WithStepMetrics(reinvoking), err
}

// request is what a plugin is asked about.
type request = admission.Attributes

// handler is a plugin's mutation or validation.
type handler func(context.Context, request) error

// plugin mutates and validates by lists of handlers, each of which picks its own requests.
type plugin struct{ mutate, validate []handler }

func (plugin) Handles(admission.Operation) bool { return true }

func (p plugin) Admit(ctx context.Context, r request, _ admission.ObjectInterfaces) error {
	return runAll(ctx, p.mutate, r)
}

func (p plugin) Validate(ctx context.Context, r request, _ admission.ObjectInterfaces) error {
	return runAll(ctx, p.validate, r)
}

func runAll(ctx context.Context, handlers []handler, r request) error {
	for _, handle := range handlers {
		if err := handle(ctx, r); err != nil {
			return err
		}
	}
	return nil
}

// on handles the writes of a T to one subresource, or to the object itself if that is empty.
// An error refuses the request as Forbidden.
func on[T runtime.Object](subresource string, handle func(context.Context, request, T) error, operations ...admission.Operation) handler {
	return func(ctx context.Context, r request) error {
		obj, ok := r.GetObject().(T)
		if !ok || r.GetSubresource() != subresource || !slices.Contains(operations, r.GetOperation()) {
			return nil
		}
		return forbid(r, handle(ctx, r, obj))
	}
}

func onCreate[T runtime.Object](handle func(T) error) handler {
	return on("", func(_ context.Context, _ request, obj T) error { return handle(obj) }, admission.Create)
}

func onUpdate[T runtime.Object](handle func(obj, old T) error) handler {
	return on("", func(_ context.Context, r request, obj T) error { return handle(obj, r.GetOldObject().(T)) }, admission.Update)
}

func onWrite[T runtime.Object](handle func(context.Context, request, T) error) handler {
	return on("", handle, admission.Create, admission.Update)
}

func forbid(r request, err error) error {
	if err == nil {
		return nil
	}
	return admission.NewForbidden(r, err)
}
