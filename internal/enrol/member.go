package enrol

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/klog/v2"

	"github.com/coracle/coracle/internal/pki"
)

// refreshEvery is how often a member asks for the servers, and looks at the age of its certificates.
const refreshEvery = 10 * time.Second

const maxFormer = 16

// Member is a machine that has joined.
type Member struct {
	dir             string
	authority       *x509.Certificate
	client, serving *pki.Renewing

	mu    sync.Mutex
	state state
}

// Open reads what Join left in dir, and needs no server. The error is fs.ErrNotExist if the machine has not joined.
func Open(dir string) (_ *Member, err error) {
	m := &Member{dir: dir}
	if m.state, err = load(dir); err != nil {
		return nil, err
	}
	if m.authority, err = x509.ParseCertificate(m.state.Authority); err != nil {
		return nil, damaged(dir, err)
	}
	// Run fetches new certificates, so that no handshake waits for a server.
	if m.client, err = pki.NewRenewing(m.state.client(), func() (pki.Pair, error) { return m.current().client(), nil }); err != nil {
		return nil, damaged(dir, err)
	}
	if m.serving, err = pki.NewRenewing(m.state.serving(), func() (pki.Pair, error) { return m.current().serving(), nil }); err != nil {
		return nil, damaged(dir, err)
	}
	return m, nil
}

func (m *Member) current() state {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.state
}

// Grant is the node's place in the cluster.
func (m *Member) Grant() Grant { return m.current().Grant }

// Servers gives, as HOST:PORT, those that were live when last asked, then the one that the machine joined by, then former ones.
func (m *Member) Servers() []string {
	s := m.current()
	return slices.Concat(s.Servers, without([]string{s.Entry}, s.Servers), s.Former)
}

func without(servers, these []string) []string {
	return slices.DeleteFunc(slices.Clone(servers), func(server string) bool { return slices.Contains(these, server) })
}

// Authority trusts what the cluster certifies.
func (m *Member) Authority() *x509.CertPool { return trusting(m.authority).RootCAs }

// Serving is the certificate of the agent's own API.
func (m *Member) Serving() *pki.Renewing { return m.serving }

// Transport is base with the node's current certificate. It trusts every server of the cluster, whichever base dials.
func (m *Member) Transport(base *http.Transport) *pki.Transport {
	base = base.Clone()
	base.TLSClientConfig = trusting(m.authority)
	return m.client.Transport(base)
}

// Run renews the certificates and follows the list of servers until ctx ends. One process at a time runs it.
func (m *Member) Run(ctx context.Context) error {
	reported := ""
	for {
		if err := m.Refresh(ctx); err == nil {
			reported = ""
		} else if ctx.Err() == nil && err.Error() != reported {
			reported = err.Error()
			klog.FromContext(ctx).Error(err, "Will keep trying to refresh the node's enrolment")
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(refreshEvery):
		}
	}
}

// Refresh is one round of Run.
func (m *Member) Refresh(ctx context.Context) error {
	old := m.current()
	next := old
	next.ServerList = ServerList{}
	cert, err := old.client().TLS()
	if err != nil {
		return err
	}
	if pki.Due(cert.Leaf, time.Now()) {
		var renewal Renewal
		if next.Key, renewal.Request, err = newKey(); err != nil {
			return err
		}
		if err := m.ask(ctx, RenewPath, renewal, &next.Answer); err != nil {
			return fmt.Errorf("renew the node's certificate, which is valid from %s to %s: %w", stamp(cert.Leaf.NotBefore), stamp(cert.Leaf.NotAfter), err)
		}
	} else if err := m.ask(ctx, ServersPath, nil, &next.ServerList); err != nil || slices.Equal(next.Servers, old.Servers) {
		return err
	}
	next.Former = without(slices.Concat(old.Servers, old.Former), append([]string{old.Entry}, next.Servers...))
	next.Former = next.Former[:min(len(next.Former), maxFormer)]
	if err := next.save(m.dir); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.state = next
	return nil
}

// RemovedMessage is in the answer to every request of a node whose Node has been deleted.
const RemovedMessage = "was removed from the cluster; to come back, join again with a token"

// Leave deletes the Node, which ends its certificates. It is no error if the Node has gone already.
func (m *Member) Leave(ctx context.Context) error {
	err := m.ask(ctx, LeavePath, struct{}{}, &struct{}{})
	if err != nil && strings.Contains(err.Error(), RemovedMessage) {
		return nil
	}
	return err
}

// ask tries the servers in turn.
func (m *Member) ask(ctx context.Context, path string, question, answer any) error {
	cert, err := m.current().client().TLS()
	if err != nil {
		return err
	}
	config := trusting(m.authority)
	config.Certificates = []tls.Certificate{cert}
	var failures []error
	for _, server := range m.Servers() {
		err := call(ctx, config, server, path, question, answer)
		if err == nil || errors.As(err, new(Refusal)) {
			return err
		}
		failures = append(failures, err)
	}
	return errors.Join(failures...)
}
