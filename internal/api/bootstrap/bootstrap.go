// Package bootstrap writes the objects that every cluster starts with.
package bootstrap

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/retry"

	"github.com/coracle/coracle/internal/controller"
	"github.com/coracle/coracle/internal/pki"
)

// Config is what the system objects say.
type Config struct {
	// Address is where pods reach the API server.
	Address netip.AddrPort
	// Endpoints, if set, lists the live servers to name in place of Address. It is asked every few seconds.
	Endpoints func(context.Context) ([]netip.AddrPort, error)
	Services  netip.Prefix
	Secrets   *pki.Secrets
	// Roles and Bindings join the default ones.
	Roles    []*rbacv1.ClusterRole
	Bindings []*rbacv1.ClusterRoleBinding
}

// System writes the system objects. Once it runs, it also puts back a deleted
// system namespace, and the kubernetes Service and its endpoints.
type System struct {
	*controller.Loop
	client    kubernetes.Interface
	informers informers.SharedInformerFactory
	config    Config
}

const lookAgain = 2 * time.Second

// New registers the informers that it needs.
func New(client kubernetes.Interface, factory informers.SharedInformerFactory, config Config) *System {
	s := &System{client: client, informers: factory, config: config}
	s.Loop = controller.NewLoop("system-objects", 1, func(ctx context.Context, _ controller.Key) (time.Time, error) {
		ctx, cancel := context.WithTimeout(ctx, 5*lookAgain)
		defer cancel()
		err := run(ctx, s.namespaces(), s.apiService())
		if config.Endpoints == nil {
			return time.Time{}, err
		}
		return time.Now().Add(lookAgain), err
	})
	if config.Endpoints != nil {
		s.Add(controller.Key{})
	}
	core := factory.Core().V1()
	controller.Watch(s.Loop, core.Namespaces().Informer(), func(old, cur metav1.Object) {
		if cur == nil && slices.Contains(systemNamespaces(), old.GetName()) {
			s.Add(controller.Key{})
		}
	})
	for _, informer := range []cache.SharedInformer{core.Services().Informer(), core.Endpoints().Informer(), factory.Discovery().V1().EndpointSlices().Informer()} {
		controller.Watch(s.Loop, informer, func(old, _ metav1.Object) {
			if old != nil && old.GetNamespace() == metav1.NamespaceDefault && old.GetName() == serviceName {
				s.Add(controller.Key{})
			}
		})
	}
	return s
}

// Ensure writes what is missing or out of date. Another server may be doing the same.
func (s *System) Ensure(ctx context.Context) error {
	return retry.RetryOnConflict(wait.Backoff{Duration: 10 * time.Millisecond, Factor: 2, Steps: 10}, func() error {
		return run(ctx,
			slices.Concat(s.namespaces(), s.priorityClasses(), s.clusterRoles(), s.clusterRoleBindings(), s.serviceRange()),
			slices.Concat(s.apiService(), s.extensionAuthentication()))
	})
}

type step func(context.Context) error

// run takes the stages in order. The steps of a stage run together, and so share their fsyncs.
func run(ctx context.Context, stages ...[]step) error {
	for _, stage := range stages {
		var steps errgroup.Group
		steps.SetLimit(16)
		for _, step := range stage {
			steps.Go(func() error { return step(ctx) })
		}
		if err := steps.Wait(); err != nil {
			return err
		}
	}
	return nil
}

type object[T any] interface {
	metav1.Object
	DeepCopy() T
}

type writer[T any] interface {
	Create(context.Context, T, metav1.CreateOptions) (T, error)
	Update(context.Context, T, metav1.UpdateOptions) (T, error)
}

// ensure creates wanted if get does not find it. Otherwise mend, if there is one, corrects a copy of what it found.
func ensure[T object[T]](client writer[T], get func(string) (T, error), wanted T, mend func(stored T)) step {
	return func(ctx context.Context) error {
		stored, err := get(wanted.GetName())
		if apierrors.IsNotFound(err) {
			_, err = client.Create(ctx, wanted, metav1.CreateOptions{FieldManager: fieldManager})
		} else if err == nil && mend != nil {
			mended := stored.DeepCopy()
			if mend(mended); !equality.Semantic.DeepEqual(mended, stored) {
				_, err = client.Update(ctx, mended, metav1.UpdateOptions{FieldManager: fieldManager})
			}
		}
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return fmt.Errorf("write the system object %s: %w", wanted.GetName(), err)
		}
		return nil
	}
}

const fieldManager = "kube-apiserver"

// uncached reads from the server, for an object whose kind has no informer.
func uncached[T any](ctx context.Context, get func(context.Context, string, metav1.GetOptions) (T, error)) func(string) (T, error) {
	return func(name string) (T, error) { return get(ctx, name, metav1.GetOptions{}) }
}
