package authn

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/user"
)

func TestARememberedCertificateStillExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		checks, expiry := 0, time.Now().Add(10*time.Second)
		v := rememberVerified(authenticator.RequestFunc(func(r *http.Request) (*authenticator.Response, bool, error) {
			checks++
			if name := string(r.TLS.PeerCertificates[0].Raw); name != "forged" && time.Now().Before(expiry) {
				return &authenticator.Response{User: &user.DefaultInfo{Name: name}}, true, nil
			}
			return nil, false, errors.New("bad certificate")
		}))
		want := func(certificate string, good bool, wantChecks int) {
			t.Helper()
			response, ok, _ := v.AuthenticateRequest(&http.Request{TLS: &tls.ConnectionState{
				PeerCertificates: []*x509.Certificate{{Raw: []byte(certificate), NotAfter: expiry}},
			}})
			if ok != good || checks != wantChecks || ok && response.User.GetName() != certificate {
				t.Errorf("%s: got %v, %t after %d checks", certificate, response, ok, checks)
			}
		}
		want("ann", true, 1)
		want("ann", true, 1)
		want("bob", true, 2)
		want("forged", false, 3)
		want("forged", false, 4)
		time.Sleep(10 * time.Second)
		want("ann", false, 5)
	})
}
