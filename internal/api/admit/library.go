package admit

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/initializer"
	"k8s.io/apiserver/pkg/admission/plugin/namespace/lifecycle"
	policy "k8s.io/apiserver/pkg/admission/plugin/policy/validating"
	"k8s.io/apiserver/pkg/admission/plugin/resourcequota"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/mutating"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/validating"
	"k8s.io/apiserver/pkg/util/feature"
	"k8s.io/apiserver/pkg/util/webhook"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/tools/cache"

	"github.com/coracle/coracle/internal/quota"
)

// library builds the plugins that come with k8s.io/apiserver.
type library struct {
	Config
	generic admission.PluginInitializer
}

func newLibrary(ctx context.Context, c Config) (library, error) {
	client, err := dynamic.NewForConfig(c.Loopback)
	mapper := freshMapper{restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(c.Client.Discovery()))}
	return library{c, initializer.New(c.Client, client, c.Informers, c.Authorizer, feature.DefaultFeatureGate, c.Version, ctx.Done(), mapper)}, err
}

// freshMapper finds a policy's parameter kind even if its definition is newer than the last look at discovery.
type freshMapper struct {
	*restmapper.DeferredDiscoveryRESTMapper
}

func (m freshMapper) RESTMapping(kind schema.GroupKind, versions ...string) (*meta.RESTMapping, error) {
	m.Reset()
	return m.DeferredDiscoveryRESTMapper.RESTMapping(kind, versions...)
}

func (l library) initialize(plugin admission.Interface, err error) (admission.Interface, error) {
	if err != nil {
		return nil, err
	}
	l.generic.Initialize(plugin)
	if caller, ok := plugin.(interface {
		SetServiceResolver(webhook.ServiceResolver)
		SetAuthenticationInfoResolverWrapper(webhook.AuthenticationInfoResolverWrapper)
	}); ok {
		caller.SetServiceResolver(l.Services)
		caller.SetAuthenticationInfoResolverWrapper(l.Services.WebhookClients)
	}
	if counter, ok := plugin.(initializer.WantsQuotaConfiguration); ok {
		counter.SetQuotaConfiguration(quota.ForAdmission())
	}
	if matcher, ok := plugin.(*policy.Plugin); ok {
		matcher.SetExcludedAdmissionResources(reviews())
	}
	return plugin, admission.ValidateInitialization(plugin)
}

// reviews are beyond the reach of policies, since one that denied them could lock everybody out.
func reviews() (resources []schema.GroupResource) {
	for _, name := range []string{
		"selfsubjectreviews.authentication.k8s.io", "tokenreviews.authentication.k8s.io",
		"localsubjectaccessreviews.authorization.k8s.io", "selfsubjectaccessreviews.authorization.k8s.io",
		"selfsubjectrulesreviews.authorization.k8s.io", "subjectaccessreviews.authorization.k8s.io",
	} {
		resources = append(resources, schema.ParseGroupResource(name))
	}
	return resources
}

func (l library) namespaceLifecycle() (admission.Interface, error) {
	return l.initialize(lifecycle.NewLifecycle(sets.New(metav1.NamespaceDefault, metav1.NamespaceSystem, metav1.NamespacePublic)))
}

func (l library) mutatingWebhooks() admission.Interface {
	return whenConfigured(l.Informers.Admissionregistration().V1().MutatingWebhookConfigurations().Informer(),
		func() (admission.Interface, error) { return l.initialize(mutating.NewMutatingWebhook(nil)) })
}

func (l library) validatingWebhooks() admission.Interface {
	return whenConfigured(l.Informers.Admissionregistration().V1().ValidatingWebhookConfigurations().Informer(),
		func() (admission.Interface, error) {
			return l.initialize(validating.NewValidatingAdmissionWebhook(nil))
		})
}

func (l library) validatingPolicies() admission.Interface {
	registration := l.Informers.Admissionregistration().V1()
	registration.ValidatingAdmissionPolicies().Informer() // registered now, so that it is running by then
	return whenConfigured(registration.ValidatingAdmissionPolicyBindings().Informer(),
		func() (admission.Interface, error) { return l.initialize(policy.NewPlugin(nil)) })
}

func (l library) resourceQuota() admission.Interface {
	return whenConfigured(l.Informers.Core().V1().ResourceQuotas().Informer(), func() (admission.Interface, error) {
		config, err := resourcequota.LoadConfiguration(nil)
		if err != nil {
			return nil, err
		}
		return l.initialize(resourcequota.NewResourceQuota(config, 5))
	})
}

// lazy builds a plugin once the cluster has an object that configures it. Each
// would otherwise add its workers and timers to an idle cluster, and its poll
// for readiness to the start.
type lazy struct {
	configurations cache.Store
	build          func() (admission.Interface, error)
}

func whenConfigured(informer cache.SharedInformer, build func() (admission.Interface, error)) lazy {
	return lazy{informer.GetStore(), sync.OnceValues(build)}
}

func (l lazy) Handles(admission.Operation) bool { return len(l.configurations.ListKeys()) > 0 }

func (l lazy) Admit(ctx context.Context, r request, objects admission.ObjectInterfaces) error {
	plugin, err := l.build()
	if mutator, ok := plugin.(admission.MutationInterface); ok && err == nil && plugin.Handles(r.GetOperation()) {
		return mutator.Admit(ctx, r, objects)
	}
	return err
}

func (l lazy) Validate(ctx context.Context, r request, objects admission.ObjectInterfaces) error {
	plugin, err := l.build()
	if validator, ok := plugin.(admission.ValidationInterface); ok && err == nil && plugin.Handles(r.GetOperation()) {
		return validator.Validate(ctx, r, objects)
	}
	return err
}
