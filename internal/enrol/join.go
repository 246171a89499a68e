package enrol

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"net/netip"
	"runtime"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// maxSkew is well inside the five minutes by which certificates are backdated.
const maxSkew = 2 * time.Minute

// Request is what a machine joins with.
type Request struct {
	// Dir holds the machine's keys. The same Dir is the same machine.
	Dir        string
	URL, Token string
	Name       string
	// Address is where the servers and the other nodes reach the machine.
	Address netip.Addr
	// Labels and Taints are set when the Node is made, and not when its machine joins again.
	Labels map[string]string
	Taints []corev1.Taint
}

// Join makes the machine a node, or gives it new certificates if it is that node already.
// An error that trying again cannot cure is a Refusal.
func Join(ctx context.Context, r Request) (*Member, error) {
	token, err := ParseToken(r.Token)
	if err != nil {
		return nil, Refusal(err.Error())
	}
	server, err := HostPort(r.URL)
	if err != nil {
		return nil, Refusal(err.Error())
	}
	if err := checkEarlier(r, token); err != nil {
		return nil, err
	}
	authority, err := meet(ctx, server, token, time.Now)
	if err != nil {
		return nil, err
	}
	application := Application{
		TokenID: token.ID, TokenSecret: token.Secret, Name: r.Name, Address: r.Address, Taints: r.Taints,
		Labels: map[string]string{
			corev1.LabelOSStable: runtime.GOOS, "beta.kubernetes.io/os": runtime.GOOS,
			corev1.LabelArchStable: runtime.GOARCH, "beta.kubernetes.io/arch": runtime.GOARCH,
		},
	}
	maps.Copy(application.Labels, r.Labels)
	if application.Machine, err = machineSecret(r.Dir); err != nil {
		return nil, err
	}
	s := state{Format: format, Entry: server, Authority: authority.Raw}
	if s.Key, application.Request, err = newKey(); err != nil {
		return nil, err
	}
	if err := call(ctx, trusting(authority), server, JoinPath, application, &s.Answer); err != nil {
		return nil, err
	}
	if err := s.save(r.Dir); err != nil {
		return nil, err
	}
	return Open(r.Dir)
}

// checkEarlier keeps a second join from stranding the Node of the first.
func checkEarlier(r Request, token Token) error {
	earlier, err := Open(r.Dir)
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, errDamaged):
		return nil
	case err != nil:
		return err
	case pin(earlier.authority) != token.Pin:
		return Refusal(fmt.Sprintf("this machine is node %q of the cluster at %s, and the token pins another CA; to change clusters, first run: coracle leave",
			earlier.Grant().Name, earlier.state.Entry))
	case earlier.Grant().Name != r.Name:
		return Refusal(fmt.Sprintf("this machine has joined as node %q; to rename it, first run: coracle leave", earlier.Grant().Name))
	}
	return nil
}

// meet finds the authority that the token pins in a server's chain, and compares the clocks. It sends nothing secret.
func meet(ctx context.Context, server string, token Token, now func() time.Time) (*x509.Certificate, error) {
	// The chain is verified below. The library would do so by this machine's clock, and report a wrong one as a bad certificate.
	before := now()
	response, _, err := send(ctx, &tls.Config{InsecureSkipVerify: true, ServerName: ServerName, MinVersion: tls.VersionTLS12},
		http.MethodGet, server, "/livez/ping", nil)
	if err != nil {
		return nil, err
	}
	after, chain := now(), response.TLS.PeerCertificates
	wrong := Refusal(fmt.Sprintf("wrong CA: the server at %s is not certified by the authority that the token pins, so the token was not sent; "+
		"check that the URL and the token are of the same cluster, and that nothing on the way intercepts TLS", server))
	i := slices.IndexFunc(chain, func(cert *x509.Certificate) bool { return pin(cert) == token.Pin })
	if i < 0 {
		return nil, wrong
	}
	authority, leaf := chain[i], chain[0]
	// A pin covers only the key, so the rest of the authority's certificate must be signed with it too.
	_, err = leaf.Verify(x509.VerifyOptions{Roots: trusting(authority).RootCAs, DNSName: ServerName, CurrentTime: leaf.NotBefore.Add(maxSkew)})
	if err != nil || authority.CheckSignatureFrom(authority) != nil {
		return nil, wrong
	}
	theirs, err := http.ParseTime(response.Header.Get("Date"))
	if err != nil {
		return nil, fmt.Errorf("read the time of the server at %s: %w", server, err)
	}
	return authority, checkClock(before, after, theirs)
}

// checkClock compares a server's time with the span in which it was asked.
func checkClock(before, after, theirs time.Time) error {
	skew, way := before.Sub(theirs), "ahead of"
	if theirs.After(after) {
		skew, way = theirs.Sub(after), "behind"
	}
	if skew <= maxSkew {
		return nil
	}
	return Refusal(fmt.Sprintf("clock skew: this machine's clock is %s %s the server's (%s here, %s there), and certificates need them within %s; "+
		"set the one that is wrong, best with NTP", skew.Round(time.Second), way, stamp(after), stamp(theirs), maxSkew))
}
