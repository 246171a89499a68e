package authn

import (
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"

	"github.com/coracle/coracle/internal/token"
)

// deletionLeeway is how long a token outlives the deletion timestamp of an object that finalizers keep.
const deletionLeeway = time.Minute

// Tokens accepts a service account token for as long as its objects exist.
type Tokens struct {
	signer   *token.Signer
	client   kubernetes.Interface
	accounts corelisters.ServiceAccountLister
	pods     corelisters.PodLister
	nodes    corelisters.NodeLister
}

// NewTokens accepts what signer signed.
func NewTokens(signer *token.Signer, client kubernetes.Interface, factory informers.SharedInformerFactory) *Tokens {
	core := factory.Core().V1()
	return &Tokens{signer: signer, client: client, accounts: core.ServiceAccounts().Lister(), pods: core.Pods().Lister(), nodes: core.Nodes().Lister()}
}

// AuthenticateToken implements authenticator.Token.
func (t *Tokens) AuthenticateToken(ctx context.Context, raw string) (*authenticator.Response, bool, error) {
	claims, err := t.signer.Verify(raw)
	if errors.Is(err, token.ErrForeign) {
		return nil, false, nil
	} else if err != nil {
		return nil, false, err
	}
	audiences, check := authenticator.Audiences(claims.Audience), t.checkBound
	if claims.Issuer == token.LegacyIssuer {
		audiences, check = authenticator.Audiences{token.Issuer}, t.checkLegacy
	}
	wanted, ok := authenticator.AudiencesFrom(ctx)
	if !ok {
		wanted = authenticator.Audiences{token.Issuer}
	}
	shared := audiences.Intersect(wanted)
	if len(shared) == 0 {
		return nil, false, fmt.Errorf("token audiences %q is invalid for the target audiences %q", audiences, wanted)
	}
	info, err := check(ctx, claims, raw)
	if err != nil {
		return nil, false, err
	}
	return &authenticator.Response{User: info.UserInfo(), Audiences: shared}, true, nil
}

func (t *Tokens) checkBound(ctx context.Context, claims *token.Claims, _ string) (*serviceaccount.ServiceAccountInfo, error) {
	bound, core := claims.Bound, t.client.CoreV1()
	info := &serviceaccount.ServiceAccountInfo{
		Namespace: bound.Namespace, Name: bound.Account.Name, UID: string(bound.Account.UID), CredentialID: "JTI=" + claims.ID,
	}
	if err := t.checkAccount(ctx, bound.Namespace, bound.Account); err != nil {
		return nil, err
	}
	if bound.Node != nil {
		info.NodeName, info.NodeUID = bound.Node.Name, string(bound.Node.UID)
	}
	var err error
	switch {
	case bound.Pod != nil:
		info.PodName, info.PodUID = bound.Pod.Name, string(bound.Pod.UID)
		err = alive(ctx, "pod", *bound.Pod, t.pods.Pods(bound.Namespace).Get, core.Pods(bound.Namespace).Get)
	case bound.Secret != nil:
		err = alive(ctx, "secret", *bound.Secret, nil, core.Secrets(bound.Namespace).Get)
	case bound.Node != nil:
		err = alive(ctx, "node", *bound.Node, t.nodes.Get, core.Nodes().Get)
	}
	return info, err
}

func (t *Tokens) checkLegacy(ctx context.Context, claims *token.Claims, raw string) (*serviceaccount.ServiceAccountInfo, error) {
	secret, err := t.client.CoreV1().Secrets(claims.LegacyNamespace).Get(ctx, claims.LegacySecret, metav1.GetOptions{})
	if err != nil || secret.DeletionTimestamp != nil || subtle.ConstantTimeCompare(secret.Data[corev1.ServiceAccountTokenKey], []byte(raw)) != 1 {
		return nil, errors.New("token has been invalidated")
	}
	info := &serviceaccount.ServiceAccountInfo{Namespace: claims.LegacyNamespace, Name: claims.LegacyAccount, UID: string(claims.LegacyAccountUID)}
	return info, t.checkAccount(ctx, claims.LegacyNamespace, token.Ref{Name: claims.LegacyAccount, UID: claims.LegacyAccountUID})
}

func (t *Tokens) checkAccount(ctx context.Context, namespace string, ref token.Ref) error {
	return alive(ctx, "service account", ref, t.accounts.ServiceAccounts(namespace).Get, t.client.CoreV1().ServiceAccounts(namespace).Get)
}

// alive checks that ref still exists. It asks the store when the cache, which
// may be nil, does not have that very object.
func alive[T metav1.Object](ctx context.Context, what string, ref token.Ref,
	cached func(string) (T, error), stored func(context.Context, string, metav1.GetOptions) (T, error),
) (err error) {
	var obj T
	if cached != nil {
		obj, err = cached(ref.Name)
	}
	if cached == nil || err != nil || obj.GetUID() != ref.UID {
		obj, err = stored(ctx, ref.Name, metav1.GetOptions{})
	}
	switch {
	case apierrors.IsNotFound(err):
		return errors.New("service account token has been invalidated")
	case err != nil:
		return err
	case obj.GetUID() != ref.UID:
		return fmt.Errorf("%s UID (%s) does not match claim (%s)", what, obj.GetUID(), ref.UID)
	case obj.GetDeletionTimestamp() != nil && time.Since(obj.GetDeletionTimestamp().Time) > deletionLeeway:
		return errors.New("service account token has been invalidated")
	}
	return nil
}
