// Package token signs and reads service account tokens, in upstream's two formats.
package token

import (
	"crypto/ecdsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"time"

	"github.com/golang-jwt/jwt/v5"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
)

const (
	// Issuer issues bound tokens. It is also the API server's own audience.
	Issuer = "https://kubernetes.default.svc.cluster.local"
	// LegacyIssuer issues the tokens that are kept in Secrets and never expire.
	LegacyIssuer = "kubernetes/serviceaccount"
	// PodSeconds is the life that is asked for the token in every pod. The odd number marks it.
	PodSeconds = 3607
)

// ErrForeign is a credential that is not a service account token at all.
var ErrForeign = errors.New("not a service account token")

// Claims is what a token says.
type Claims struct {
	jwt.RegisteredClaims
	Bound *Binding `json:"kubernetes.io,omitempty"`

	LegacyNamespace  string    `json:"kubernetes.io/serviceaccount/namespace,omitempty"`
	LegacySecret     string    `json:"kubernetes.io/serviceaccount/secret.name,omitempty"`
	LegacyAccount    string    `json:"kubernetes.io/serviceaccount/service-account.name,omitempty"`
	LegacyAccountUID types.UID `json:"kubernetes.io/serviceaccount/service-account.uid,omitempty"`
}

// Binding names the objects that a bound token dies with. Beside a Pod, the Node only informs.
type Binding struct {
	Namespace string `json:"namespace"`
	Account   Ref    `json:"serviceaccount"`
	Pod       *Ref   `json:"pod,omitempty"`
	Secret    *Ref   `json:"secret,omitempty"`
	Node      *Ref   `json:"node,omitempty"`
}

// Ref names one object, and not a later one of the same name.
type Ref struct {
	Name string    `json:"name"`
	UID  types.UID `json:"uid,omitempty"`
}

// Legacy is the claims of the token that a Secret holds for an account.
func Legacy(account *corev1.ServiceAccount, secret string) *Claims {
	return &Claims{
		RegisteredClaims: jwt.RegisteredClaims{Issuer: LegacyIssuer, Subject: serviceaccount.MakeUsername(account.Namespace, account.Name)},
		LegacyNamespace:  account.Namespace, LegacySecret: secret, LegacyAccount: account.Name, LegacyAccountUID: account.UID,
	}
}

// Signer holds a cluster's service account key.
type Signer struct {
	key   *ecdsa.PrivateKey
	keyID string
	// point is the public key's two coordinates.
	point []byte
}

// NewSigner signs with a P-256 key.
func NewSigner(key *ecdsa.PrivateKey) (*Signer, error) {
	public, err := x509.MarshalPKIXPublicKey(key.Public())
	if err != nil {
		return nil, fmt.Errorf("read the service account key: %w", err)
	}
	point, err := key.PublicKey.Bytes()
	if err != nil {
		return nil, fmt.Errorf("read the service account key: %w", err)
	}
	sum := sha256.Sum256(public)
	return &Signer{key: key, keyID: base64.RawURLEncoding.EncodeToString(sum[:]), point: point[1:]}, nil
}

// Sign makes a token.
func (s *Signer) Sign(claims *Claims) (string, error) {
	unsigned := jwt.NewWithClaims(jwt.SigningMethodES256, claims)
	unsigned.Header["kid"] = s.keyID
	return unsigned.SignedString(s.key)
}

// Verify checks a token's signature and dates, but not whether its objects still exist.
func (s *Signer) Verify(token string) (*Claims, error) {
	claims := &Claims{}
	_, err := jwt.ParseWithClaims(token, claims, func(*jwt.Token) (any, error) { return &s.key.PublicKey, nil },
		jwt.WithValidMethods([]string{jwt.SigningMethodES256.Name}), jwt.WithLeeway(time.Minute))
	switch {
	case claims.Issuer != Issuer && claims.Issuer != LegacyIssuer:
		return nil, ErrForeign
	case errors.Is(err, jwt.ErrTokenExpired):
		return nil, errors.New("service account token has expired")
	case errors.Is(err, jwt.ErrTokenNotValidYet):
		return nil, errors.New("service account token is not valid yet")
	case err != nil:
		return nil, err
	case claims.Issuer == Issuer && claims.Bound == nil:
		return nil, errors.New("service account token names no service account")
	}
	return claims, nil
}

// PublicKey is the key as a JSON Web Key.
func (s *Signer) PublicKey() map[string]string {
	half := len(s.point) / 2
	return map[string]string{
		"use": "sig", "kty": "EC", "crv": "P-256", "alg": jwt.SigningMethodES256.Name, "kid": s.keyID,
		"x": base64.RawURLEncoding.EncodeToString(s.point[:half]), "y": base64.RawURLEncoding.EncodeToString(s.point[half:]),
	}
}
