package deploymentconfig

import (
	"context"
	"fmt"
	"time"

	osappsv1 "github.com/openshift/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/gentype"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/coracle/coracle/internal/controller"
	"github.com/coracle/coracle/internal/controller/owned"
	"github.com/coracle/coracle/internal/dcrollout"
)

const resource = "deploymentconfigs"

type config = osappsv1.DeploymentConfig

type deployer struct {
	*owned.Controller[*config]
	rollouts *owned.Children[*config, *replicationController]
	pods     cache.SharedIndexInformer
}

// New makes the DeploymentConfig controller.
func New(env controller.Env) (controller.Controller, error) {
	client, err := newClient(env.Config)
	if err != nil {
		return nil, fmt.Errorf("make a client for DeploymentConfigs: %w", err)
	}
	c := &deployer{pods: env.Informers.Core().V1().Pods().Informer()}
	c.Controller = owned.NewController(env, owned.Config[*config]{
		Component: "deploymentconfig-controller",
		Kind:      dcrollout.Kind,
		Informer: env.Informers.InformerFor(&config{}, func(kubernetes.Interface, time.Duration) cache.SharedIndexInformer {
			source := cache.NewListWatchFromClient(client, resource, metav1.NamespaceAll, fields.Everything())
			return cache.NewSharedIndexInformer(source, &config{}, 0, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})
		}),
		Client: func(ns string) owned.StatusClient[*config] {
			return gentype.NewClient(resource, client, metav1.ParameterCodec, ns, func() *config { return &config{} })
		},
		Selector: func(dc *config) labels.Selector { return dcrollout.Selector(dc.Name).AsSelectorPreValidated() },
		Sync:     c.sync,
	})
	c.rollouts = owned.Own(c.Controller, env.Informers.Core().V1().ReplicationControllers().Informer(),
		func(ns string) owned.Client[*replicationController] {
			return env.Client.CoreV1().ReplicationControllers(ns)
		})
	c.rollouts.WatchStoppedPods(c.pods)
	return c, nil
}

func newClient(base *rest.Config) (*rest.RESTClient, error) {
	scheme := runtime.NewScheme()
	if err := osappsv1.Install(scheme); err != nil {
		return nil, err
	}
	config := rest.CopyConfig(base)
	config.APIPath, config.GroupVersion = "/apis", &osappsv1.GroupVersion
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	return rest.RESTClientFor(config)
}

func (c *deployer) sync(ctx context.Context, dc *config) (time.Time, error) {
	rollouts, err := c.rollouts.Claim(ctx, dc)
	if err != nil {
		return time.Time{}, err
	}
	plan, err := Decide(State{Config: dc, Rollouts: rollouts, Now: time.Now(), PodsOf: func(rc *replicationController) []*corev1.Pod {
		return owned.ControlledBy[*corev1.Pod](c.pods, rc)
	}})
	if err != nil {
		return time.Time{}, err
	}
	if err := c.apply(ctx, dc, plan); err != nil {
		return time.Time{}, owned.UnlessNamespaceTerminating(err)
	}
	updated := *dc
	updated.Status = plan.Status
	return plan.WakeAt, c.Report(ctx, dc, &updated)
}

func (c *deployer) apply(ctx context.Context, dc *config, plan Plan) error {
	// The recorder's scheme does not know the kind.
	ref := &corev1.ObjectReference{APIVersion: osappsv1.GroupVersion.String(), Kind: dcrollout.Kind.Kind, Namespace: dc.Namespace, Name: dc.Name, UID: dc.UID}
	for _, change := range plan.Update {
		from, to := change.From, change.To
		if _, err := c.rollouts.Update(ctx, dc, to); err != nil {
			return fmt.Errorf("update ReplicationController %s: %w", to.Name, err)
		}
		if dcrollout.Cancelled(to) && dcrollout.Over(to) && !dcrollout.Over(from) {
			c.Events.Eventf(ref, corev1.EventTypeNormal, "RolloutCancelled", "Rollout for %q cancelled", controller.KeyOf(to))
		}
		if size(from) != size(to) {
			c.Events.Eventf(ref, corev1.EventTypeNormal, "ReplicationControllerScaled", "Scaled replication controller %q from %d to %d", to.Name, size(from), size(to))
		}
	}
	if rc := plan.Create; rc != nil {
		if _, err := c.rollouts.Create(ctx, dc, rc); err != nil {
			c.Events.Eventf(ref, corev1.EventTypeWarning, "DeploymentCreationFailed", "Couldn't deploy version %d: %v", dcrollout.Version(rc), err)
			return fmt.Errorf("create ReplicationController %s: %w", rc.Name, err)
		}
		c.Events.Eventf(ref, corev1.EventTypeNormal, "DeploymentCreated", "Created new replication controller %q for version %d", rc.Name, dcrollout.Version(rc))
	}
	for _, rc := range plan.Prune {
		if err := c.rollouts.Delete(ctx, dc, rc); err != nil {
			return fmt.Errorf("delete ReplicationController %s: %w", rc.Name, err)
		}
	}
	return nil
}
