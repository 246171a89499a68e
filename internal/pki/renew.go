package pki

import (
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// retryRenewal is the pause after a renewal, should the certificate still be due.
const retryRenewal = 10 * time.Second

// Due says whether a certificate should be replaced: two thirds of its life are
// over, or the clock has been set back to before it began.
func Due(cert *x509.Certificate, now time.Time) bool {
	return now.Before(cert.NotBefore) || now.After(cert.NotAfter.Add(-cert.NotAfter.Sub(cert.NotBefore)/3))
}

// Renewing is a certificate that is replaced when it is used and found Due. It
// has no timer, since timers stand still while the machine is suspended.
type Renewing struct {
	current atomic.Pointer[tls.Certificate]
	renew   func() (Pair, error)

	renewing sync.Mutex
	tried    time.Time
}

// NewRenewing starts from first. One call of renew runs at a time, and may itself
// use the old certificate. It reports its own failures, after which the old one stays.
func NewRenewing(first Pair, renew func() (Pair, error)) (*Renewing, error) {
	cert, err := first.TLS()
	if err != nil {
		return nil, err
	}
	r := &Renewing{renew: renew}
	r.current.Store(&cert)
	return r, nil
}

// Renewing issues certificates to id for as long as they are used.
func (a *Authority) Renewing(id Identity) (*Renewing, error) {
	first, err := a.Issue(id)
	if err != nil {
		return nil, err
	}
	return NewRenewing(first, func() (Pair, error) { return a.Issue(id) })
}

// Current returns the certificate, after renewing it if it is due.
func (r *Renewing) Current() *tls.Certificate {
	if cert := r.current.Load(); !Due(cert.Leaf, time.Now()) || !r.renewing.TryLock() {
		return cert
	}
	defer r.renewing.Unlock()
	if time.Since(r.tried) >= retryRenewal {
		if pair, err := r.renew(); err == nil {
			if cert, err := pair.TLS(); err == nil {
				r.current.Store(&cert)
			}
		}
		r.tried = time.Now()
	}
	return r.current.Load()
}

// GetCertificate is for a server's tls.Config.
func (r *Renewing) GetCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	return r.Current(), nil
}

// Transport presents the certificate on clones of base, which must have a
// TLSClientConfig. A server checks a connection's certificate at every request,
// so after a renewal new requests go on new connections. Open watches go on.
func (r *Renewing) Transport(base *http.Transport) *Transport {
	return &Transport{certificate: r, base: base}
}

// Transport is an HTTP client's transport with a Renewing certificate.
type Transport struct {
	certificate *Renewing
	base        *http.Transport

	mu       sync.Mutex
	inner    *http.Transport
	presents *tls.Certificate
}

// RoundTrip sends a request with the current certificate.
func (t *Transport) RoundTrip(request *http.Request) (*http.Response, error) {
	return t.WrappedRoundTripper().RoundTrip(request)
}

// WrappedRoundTripper is how Kubernetes' libraries find the dialer and the TLS settings for a stream.
func (t *Transport) WrappedRoundTripper() http.RoundTripper {
	cert := t.certificate.Current()
	t.mu.Lock()
	defer t.mu.Unlock()
	if cert != t.presents {
		if t.inner != nil {
			t.inner.CloseIdleConnections()
		}
		t.inner, t.presents = t.base.Clone(), cert
		t.inner.TLSClientConfig.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return cert, nil }
	}
	return t.inner
}

// CloseIdleConnections drops the connections that no request is using.
func (t *Transport) CloseIdleConnections() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.inner != nil {
		t.inner.CloseIdleConnections()
	}
}
