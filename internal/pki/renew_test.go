package pki

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"
)

const day = 24 * time.Hour

func good[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// pipes is a listener that a fake clock can wait on.
type pipes chan net.Conn

func (p pipes) Addr() net.Addr { return &net.TCPAddr{} }
func (p pipes) Close() error   { close(p); return nil }

func (p pipes) Accept() (net.Conn, error) {
	if conn, open := <-p; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (p pipes) dial(context.Context, string, string) (net.Conn, error) {
	client, server := net.Pipe()
	p <- server
	return client, nil
}

func TestAClientAndAServerTalkForYearsOnConnectionsThatStayOpen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		authority, listener := good(NewAuthority("test")), make(pipes)
		// As the API server does, this one verifies the client at each request.
		server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			options := x509.VerifyOptions{Roots: authority.Pool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
			if _, err := r.TLS.PeerCertificates[0].Verify(options); err != nil {
				w.WriteHeader(http.StatusUnauthorized)
			}
		})}
		serving := good(authority.Renewing(Identity{Hosts: []string{"server"}}))
		go func() {
			_ = server.Serve(tls.NewListener(listener, &tls.Config{GetCertificate: serving.GetCertificate, ClientAuth: tls.RequireAnyClientCert}))
		}()
		defer server.Close()
		transport := good(authority.Renewing(Identity{User: "client"})).
			Transport(&http.Transport{DialContext: listener.dial, TLSClientConfig: &tls.Config{RootCAs: authority.Pool()}})
		defer transport.CloseIdleConnections()
		for _, days := range []time.Duration{0, 200, 100, 100, 100, 800} {
			time.Sleep(days * day)
			response, err := (&http.Client{Transport: transport}).Get("https://server")
			if err != nil || response.StatusCode != http.StatusOK {
				t.Fatalf("on %v: %v, %v", time.Now(), response, err)
			}
			_ = response.Body.Close()
		}
	})
}

func TestAFailedRenewalKeepsTheOldCertificateAndIsTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		authority, tries := good(NewAuthority("test")), 0
		r := good(NewRenewing(good(authority.Issue(Identity{})), func() (Pair, error) {
			if tries++; tries == 1 {
				return Pair{}, errors.New("the server is away")
			}
			return authority.Issue(Identity{})
		}))
		first := r.Current()
		for _, step := range []struct {
			wait    time.Duration
			tries   int
			renewed bool
		}{{240 * day, 0, false}, {10 * day, 1, false}, {time.Second, 1, false}, {retryRenewal, 2, true}, {day, 2, true}} {
			if time.Sleep(step.wait); (r.Current() != first) != step.renewed || tries != step.tries {
				t.Errorf("%+v: there have been %d tries", step, tries)
			}
		}
		if !Due(first.Leaf, first.Leaf.NotBefore.Add(-time.Hour)) {
			t.Error("a certificate from the future is not due")
		}
	})
}

func TestARenewedAuthorityStillVouchesForWhatItSigned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		secrets := good(NewSecrets())
		if good(secrets.Renew(time.Now().Add(2000 * day))) {
			t.Error("young authorities were renewed")
		}
		time.Sleep(3600 * day)
		leaf := good(good(secrets.Cluster.Issue(Identity{Hosts: []string{"server"}})).TLS()).Leaf
		renewed := good(secrets.Renew(time.Now()))
		time.Sleep(100 * day)
		if _, err := leaf.Verify(x509.VerifyOptions{Roots: secrets.Cluster.Pool()}); err != nil || !renewed {
			t.Errorf("renewed is %t, and verifying gives %v", renewed, err)
		}
	})
}
