package account

import (
	"bytes"
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/coracle/coracle/internal/controller"
	"github.com/coracle/coracle/internal/token"
)

type tokenSecrets struct {
	loop      *controller.Loop
	client    kubernetes.Interface
	informer  cache.SharedIndexInformer
	secrets   corelisters.SecretLister
	signer    *token.Signer
	authority []byte
}

// NewTokenSecrets fills each Secret of type kubernetes.io/service-account-token
// with a token for its account, and deletes it when there is no such account.
func NewTokenSecrets(env controller.Env, signer *token.Signer, authority []byte) controller.Controller {
	// An informer of its own keeps all other Secrets out of memory.
	informer := coreinformers.NewFilteredSecretInformer(env.Client, metav1.NamespaceAll, 0, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc},
		func(options *metav1.ListOptions) {
			options.FieldSelector = "type=" + string(corev1.SecretTypeServiceAccountToken)
		})
	t := &tokenSecrets{client: env.Client, informer: informer, secrets: corelisters.NewSecretLister(informer.GetIndexer()), signer: signer, authority: authority}
	t.loop = controller.NewLoop("token-secrets", 2, t.sync)
	controller.WatchKeys(t.loop, informer)
	controller.Watch(t.loop, env.Informers.Core().V1().ServiceAccounts().Informer(), func(old, _ *corev1.ServiceAccount) {
		if old == nil {
			return
		}
		secrets, _ := t.secrets.Secrets(old.Namespace).List(labels.Everything()) // a cache cannot fail
		for _, secret := range secrets {
			if serviceaccount.IsServiceAccountToken(secret, old) {
				t.loop.Add(controller.KeyOf(secret))
			}
		}
	})
	return t
}

func (t *tokenSecrets) Run(ctx context.Context) error {
	var informing sync.WaitGroup
	defer informing.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	informing.Go(func() { t.informer.RunWithContext(ctx) })
	return t.loop.Run(ctx)
}

func (t *tokenSecrets) sync(ctx context.Context, key controller.Key) (time.Time, error) {
	secret, err := t.secrets.Secrets(key.Namespace).Get(key.Name)
	if err != nil {
		return time.Time{}, nil
	}
	// A deletion cannot be taken back, so the account is not read from a cache.
	account, err := t.client.CoreV1().ServiceAccounts(key.Namespace).Get(ctx, secret.Annotations[corev1.ServiceAccountNameKey], metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err) || err == nil && !serviceaccount.IsServiceAccountToken(secret, account):
		err = t.client.CoreV1().Secrets(key.Namespace).Delete(ctx, key.Name, *metav1.NewRVDeletionPrecondition(secret.ResourceVersion))
	case err == nil:
		err = t.fill(ctx, secret.DeepCopy(), account)
	}
	return time.Time{}, unlessOvertaken(err)
}

func (t *tokenSecrets) fill(ctx context.Context, secret *corev1.Secret, account *corev1.ServiceAccount) error {
	signed := secret.Data[corev1.ServiceAccountTokenKey]
	if len(signed) > 0 && len(secret.Data[corev1.ServiceAccountNamespaceKey]) > 0 && bytes.Equal(secret.Data[corev1.ServiceAccountRootCAKey], t.authority) {
		return nil
	}
	if len(signed) == 0 {
		fresh, err := t.signer.Sign(token.Legacy(account, secret.Name))
		if err != nil {
			return err
		}
		signed = []byte(fresh)
	}
	if secret.Data == nil {
		secret.Data = map[string][]byte{}
	}
	secret.Data[corev1.ServiceAccountTokenKey] = signed
	secret.Data[corev1.ServiceAccountNamespaceKey] = []byte(secret.Namespace)
	secret.Data[corev1.ServiceAccountRootCAKey] = t.authority
	secret.Annotations[corev1.ServiceAccountUIDKey] = string(account.UID)
	_, err := t.client.CoreV1().Secrets(secret.Namespace).Update(ctx, secret, metav1.UpdateOptions{})
	return err
}
