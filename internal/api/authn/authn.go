// Package authn finds out who sent a request: by client certificate, or by
// service account token. It also issues those tokens.
package authn

import (
	"crypto/x509"

	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/group"
	"k8s.io/apiserver/pkg/authentication/request/anonymous"
	"k8s.io/apiserver/pkg/authentication/request/bearertoken"
	"k8s.io/apiserver/pkg/authentication/request/union"
	"k8s.io/apiserver/pkg/authentication/request/websocket"
	certificates "k8s.io/apiserver/pkg/authentication/request/x509"
)

// New accepts the certificates that clientCAs signed, and tokens. A request
// with neither is system:anonymous; one with a bad credential is refused.
func New(clientCAs *x509.CertPool, tokens authenticator.Token) authenticator.Request {
	verify := certificates.DefaultVerifyOptions()
	verify.Roots = clientCAs
	known := union.New(
		rememberVerified(certificates.New(verify, certificates.CommonNameUserConversion)),
		bearertoken.New(tokens),
		websocket.NewProtocolAuthenticator(tokens),
	)
	return union.NewFailOnError(group.NewAuthenticatedGroupAdder(known), anonymous.NewAuthenticator(nil))
}
