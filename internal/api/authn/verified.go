package authn

import (
	"crypto/x509"
	"net/http"
	"time"

	"k8s.io/apiserver/pkg/authentication/authenticator"

	"github.com/coracle/coracle/internal/recent"
)

const (
	// verifiedBytes is room for the certificates of 5,000 nodes.
	verifiedBytes = 4 << 20
	// verifiedFor bounds how long a certificate outlives its authority's expiry.
	verifiedFor = time.Minute
)

// verified spares each request the check of a signature that was good a moment ago.
// The handshake has proved that the client holds the certificate's key, and the authorities never change.
type verified struct {
	check authenticator.Request
	known recent.Cache[verdict]
}

type verdict struct {
	response    authenticator.Response
	from, until time.Time
}

func rememberVerified(check authenticator.Request) *verified {
	return &verified{check: check, known: recent.Cache[verdict]{Limit: verifiedBytes}}
}

func (v *verified) AuthenticateRequest(r *http.Request) (*authenticator.Response, bool, error) {
	if r.TLS == nil || len(r.TLS.PeerCertificates) != 1 {
		return v.check.AuthenticateRequest(r)
	}
	certificate, now := r.TLS.PeerCertificates[0], time.Now()
	if known, found := v.known.Get(certificate.Raw); found && !now.Before(known.from) && now.Before(known.until) {
		return new(known.response), true, nil
	}
	response, ok, err := v.check.AuthenticateRequest(r)
	if ok && err == nil {
		v.known.Put(certificate.Raw, verdict{response: *response, from: now, until: trustedUntil(certificate, now)})
	}
	return response, ok, err
}

func trustedUntil(certificate *x509.Certificate, now time.Time) time.Time {
	if limit := now.Add(verifiedFor); limit.Before(certificate.NotAfter) {
		return limit
	}
	return certificate.NotAfter
}
