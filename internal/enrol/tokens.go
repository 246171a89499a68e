package enrol

import (
	"context"
	"crypto/subtle"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	typed "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/retry"
)

const (
	secretType   = "coracle.dev/join-token"
	secretPrefix = "join-token-"
	// remembered is how long after its expiry a token is still listed, and told from a wrong one.
	remembered = 7 * 24 * time.Hour
)

// Tokens are a cluster's join tokens. Each is a Secret in kube-system that holds its digest.
type Tokens struct{ secrets typed.SecretInterface }

// NewTokens reaches the tokens of client's cluster.
func NewTokens(client kubernetes.Interface) Tokens {
	return Tokens{client.CoreV1().Secrets(metav1.NamespaceSystem)}
}

// TokenState is whether a token lets machines in.
type TokenState string

// Only a Valid token does.
const (
	Valid   TokenState = "Valid"
	Expired TokenState = "Expired"
	Revoked TokenState = "Revoked"
)

// TokenInfo is all that may be shown of a token.
type TokenInfo struct {
	ID          string     `json:"id"`
	State       TokenState `json:"state"`
	Expires     time.Time  `json:"expires"`
	Description string     `json:"description,omitempty"`
}

func describe(secret *corev1.Secret, now time.Time) TokenInfo {
	info := TokenInfo{ID: strings.TrimPrefix(secret.Name, secretPrefix), State: Valid, Description: string(secret.Data["description"])}
	info.Expires, _ = time.Parse(time.RFC3339, string(secret.Data["expires"])) // one that cannot be read is long past
	if _, revoked := secret.Data["revoked"]; revoked {
		info.State = Revoked
	} else if !now.Before(info.Expires) {
		info.State = Expired
	}
	return info
}

// Create makes a token that lasts for life, and forgets those that expired long ago.
func (t Tokens) Create(ctx context.Context, authority *x509.Certificate, life time.Duration, description string) (Token, error) {
	known, err := t.List(ctx)
	if err != nil {
		return Token{}, err
	}
	for _, old := range known {
		if time.Since(old.Expires) <= remembered {
			continue
		}
		if err := t.secrets.Delete(ctx, secretPrefix+old.ID, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
			return Token{}, fmt.Errorf("remove the expired token %s: %w", old.ID, err)
		}
	}
	token := newToken(authority)
	_, err = t.secrets.Create(ctx, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: secretPrefix + token.ID}, Type: secretType,
		StringData: map[string]string{"digest": Digest(token.Secret), "expires": stamp(time.Now().Add(life)), "description": description},
	}, metav1.CreateOptions{})
	if err != nil {
		return Token{}, fmt.Errorf("store the token: %w", err)
	}
	return token, nil
}

// List gives the tokens in the order of their expiry.
func (t Tokens) List(ctx context.Context) ([]TokenInfo, error) {
	list, err := t.secrets.List(ctx, metav1.ListOptions{FieldSelector: "type=" + secretType})
	if err != nil {
		return nil, fmt.Errorf("list the tokens: %w", err)
	}
	tokens := []TokenInfo{}
	for i := range list.Items {
		tokens = append(tokens, describe(&list.Items[i], time.Now()))
	}
	slices.SortStableFunc(tokens, func(a, b TokenInfo) int { return a.Expires.Compare(b.Expires) })
	return tokens, nil
}

// Revoke ends a token, given as its ID or whole, and returns the ID. Nodes that joined with it stay.
func (t Tokens) Revoke(ctx context.Context, token string) (string, error) {
	id, _, _ := strings.Cut(strings.ToLower(strings.TrimSpace(token)), ".")
	if !spelled(id, idLength) {
		return "", errors.New("name a token by its ID, the six characters before its first dot; see: coracle token list")
	}
	return id, retry.RetryOnConflict(retry.DefaultRetry, func() error {
		secret, err := t.find(ctx, id)
		if err != nil {
			return err
		}
		if secret == nil {
			return fmt.Errorf("there is no token %s; see: coracle token list", id)
		}
		if describe(secret, time.Now()).State != Revoked {
			secret.StringData = map[string]string{"revoked": stamp(time.Now())}
			_, err = t.secrets.Update(ctx, secret, metav1.UpdateOptions{})
		}
		return err
	})
}

// Check returns a Refusal unless the token lets a machine in. Only one who has its secret learns its state.
func (t Tokens) Check(ctx context.Context, id, secret string) error {
	const advice = "; make a new one on a server with: coracle token create"
	stored, err := t.find(ctx, id)
	if err != nil {
		return err
	}
	if stored == nil || subtle.ConstantTimeCompare(stored.Data["digest"], []byte(Digest(secret))) != 1 {
		return Refusal("the token is wrong: this cluster has none with that ID and secret" + advice)
	}
	switch info := describe(stored, time.Now()); info.State {
	case Revoked:
		return Refusal(fmt.Sprintf("token %s was revoked at %s%s", id, stored.Data["revoked"], advice))
	case Expired:
		return Refusal(fmt.Sprintf("token %s expired at %s%s", id, stamp(info.Expires), advice))
	}
	return nil
}

// find gives nil if there is no such token.
func (t Tokens) find(ctx context.Context, id string) (*corev1.Secret, error) {
	if !spelled(id, idLength) {
		return nil, nil
	}
	secret, err := t.secrets.Get(ctx, secretPrefix+id, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && secret.Type != secretType {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read token %s: %w", id, err)
	}
	return secret, nil
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
