package token

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/coracle/coracle/internal/pki"
)

func newSigner(t *testing.T) *Signer {
	key, err := pki.NewKey()
	if err != nil {
		t.Fatal(err)
	}
	signer, err := NewSigner(key)
	if err != nil {
		t.Fatal(err)
	}
	return signer
}

func TestVerify(t *testing.T) {
	signer := newSigner(t)
	claims := func(life time.Duration) *Claims {
		return &Claims{
			RegisteredClaims: jwt.RegisteredClaims{Issuer: Issuer, ExpiresAt: jwt.NewNumericDate(time.Now().Add(life))},
			Bound:            &Binding{Account: Ref{Name: "robot"}},
		}
	}
	signed := func(token string, err error) string {
		if err != nil {
			t.Fatal(err)
		}
		return token
	}
	if got, err := signer.Verify(signed(signer.Sign(claims(time.Hour)))); err != nil || got.Bound.Account.Name != "robot" {
		t.Errorf("a good token gives %v, %v", got, err)
	}
	if _, err := signer.Verify("some other credential"); !errors.Is(err, ErrForeign) {
		t.Errorf("a foreign token gives %v", err)
	}
	for message, token := range map[string]string{
		"has expired":                    signed(signer.Sign(claims(-time.Hour))),
		"verification error":             signed(newSigner(t).Sign(claims(time.Hour))),
		"signing method none is invalid": signed(jwt.NewWithClaims(jwt.SigningMethodNone, claims(time.Hour)).SignedString(jwt.UnsafeAllowNoneSignatureType)),
		"names no service account":       signed(signer.Sign(&Claims{RegisteredClaims: jwt.RegisteredClaims{Issuer: Issuer}})),
	} {
		if _, err := signer.Verify(token); err == nil || !strings.Contains(err.Error(), message) {
			t.Errorf("got %v, want %q", err, message)
		}
	}
}
