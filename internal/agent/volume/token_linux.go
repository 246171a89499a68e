package volume

import (
	"context"
	"fmt"
	"time"

	authentication "k8s.io/api/authentication/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/agent/podspec"
)

const (
	defaultTokenSeconds = 3600
	// A token is replaced when it is four fifths through its life, or a day old.
	maxTokenAge = 24 * time.Hour
	// tokenTimeout bounds a request, so that a node that is cut off carries on with the token it has.
	tokenTimeout = 10 * time.Second
)

type tokenKey struct {
	audience string
	seconds  int64
}

type token struct {
	value              string
	renewAt, expiresAt time.Time
}

func (s *setup) addToken(ctx context.Context, into projection, source *v1.ServiceAccountTokenProjection) error {
	key := tokenKey{source.Audience, ptr.Deref(source.ExpirationSeconds, defaultTokenSeconds)}
	current, now := s.tokens[key], time.Now()
	if !now.Before(current.renewAt) {
		fresh, err := s.requestToken(ctx, key)
		switch {
		case err == nil:
			current = fresh
		case now.Before(current.expiresAt):
			current.renewAt = now.Add(tokenTimeout)
		default:
			return fmt.Errorf("failed to fetch token: %w", err)
		}
		s.tokens[key] = current
	}
	s.refreshBy(current.renewAt)
	into.add(source.Path, []byte(current.value), nil)
	// Where it is known who needs the token, nobody else may read it.
	if user := soleUser(s.Pod); user != nil || fsGroup(s.Pod) != nil {
		into.files[source.Path] = file{data: []byte(current.value), mode: 0o600, owner: user}
	}
	return nil
}

func (s *setup) requestToken(ctx context.Context, key tokenKey) (token, error) {
	request := &authentication.TokenRequest{Spec: authentication.TokenRequestSpec{
		ExpirationSeconds: &key.seconds,
		BoundObjectRef:    &authentication.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: s.Pod.Name, UID: s.Pod.UID},
	}}
	if key.audience != "" {
		request.Spec.Audiences = []string{key.audience}
	}
	ctx, cancel := context.WithTimeout(ctx, tokenTimeout)
	defer cancel()
	issued, err := s.Client.CoreV1().ServiceAccounts(s.Pod.Namespace).CreateToken(ctx, s.Pod.Spec.ServiceAccountName, request, metav1.CreateOptions{})
	if err != nil {
		return token{}, err
	}
	expiresAt := issued.Status.ExpirationTimestamp.Time
	// The floor guards against a clock that is far from the API server's.
	age := min(max(time.Until(expiresAt)/5*4, tokenTimeout), maxTokenAge)
	// Round drops the monotonic reading: a token ages while the machine is suspended.
	return token{value: issued.Status.Token, renewAt: time.Now().Add(age).Round(0), expiresAt: expiresAt}, nil
}

// soleUser is the user that all of a pod's containers run as, or nil.
func soleUser(pod *v1.Pod) (user *int64) {
	for _, c := range podspec.Containers(pod) {
		own := podspec.Security(pod, c).RunAsUser
		if own == nil || user != nil && *own != *user {
			return nil
		}
		user = own
	}
	return user
}
