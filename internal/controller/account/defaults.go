// Package account gives every namespace what its pods need to call the API,
// and fills in the Secrets that ask for a service account's token.
package account

import (
	"context"
	"errors"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/coracle/coracle/internal/controller"
)

const (
	defaultAccount = "default"
	authorityMap   = "kube-root-ca.crt"
)

type defaults struct {
	client     kubernetes.Interface
	namespaces corelisters.NamespaceLister
	accounts   corelisters.ServiceAccountLister
	configMaps corelisters.ConfigMapLister
	authority  map[string]string
}

// NewDefaults keeps the default ServiceAccount, and a ConfigMap with the
// cluster's authority, in every active namespace.
func NewDefaults(env controller.Env, authority []byte) controller.Controller {
	core := env.Informers.Core().V1()
	d := &defaults{
		client: env.Client, namespaces: core.Namespaces().Lister(), accounts: core.ServiceAccounts().Lister(),
		configMaps: core.ConfigMaps().Lister(), authority: map[string]string{corev1.ServiceAccountRootCAKey: string(authority)},
	}
	loop := controller.NewLoop("namespace-defaults", 8, d.sync)
	controller.WatchKeys(loop, core.Namespaces().Informer())
	for name, informer := range map[string]cache.SharedInformer{defaultAccount: core.ServiceAccounts().Informer(), authorityMap: core.ConfigMaps().Informer()} {
		controller.Watch(loop, informer, func(old, _ metav1.Object) {
			if old != nil && old.GetName() == name {
				loop.Add(controller.Key{Name: old.GetNamespace()})
			}
		})
	}
	return loop
}

// sync writes the account last, because clients take it as the sign that a namespace is ready.
func (d *defaults) sync(ctx context.Context, key controller.Key) (time.Time, error) {
	namespace, err := d.namespaces.Get(key.Name)
	if err != nil || namespace.DeletionTimestamp != nil {
		return time.Time{}, nil
	}
	return time.Time{}, errors.Join(unlessOvertaken(d.publishAuthority(ctx, key.Name)), unlessOvertaken(d.createAccount(ctx, key.Name)))
}

func (d *defaults) publishAuthority(ctx context.Context, namespace string) error {
	client := d.client.CoreV1().ConfigMaps(namespace)
	stored, err := d.configMaps.ConfigMaps(namespace).Get(authorityMap)
	switch {
	case err != nil:
		_, err = client.Create(ctx, &corev1.ConfigMap{Data: d.authority, ObjectMeta: metav1.ObjectMeta{
			Name: authorityMap, Annotations: map[string]string{"kubernetes.io/description": "The authority that certifies this cluster's API server."},
		}}, metav1.CreateOptions{})
	case !maps.Equal(stored.Data, d.authority):
		stored = stored.DeepCopy()
		stored.Data = d.authority
		_, err = client.Update(ctx, stored, metav1.UpdateOptions{})
	}
	return err
}

func (d *defaults) createAccount(ctx context.Context, namespace string) error {
	_, err := d.accounts.ServiceAccounts(namespace).Get(defaultAccount)
	if err != nil {
		_, err = d.client.CoreV1().ServiceAccounts(namespace).Create(ctx,
			&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: defaultAccount}}, metav1.CreateOptions{})
	}
	return err
}

// unlessOvertaken drops the errors of a write that no longer needs making.
func unlessOvertaken(err error) error {
	if apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return nil
	}
	return err
}
