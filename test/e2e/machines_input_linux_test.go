package e2e

import (
	"crypto/tls"
	"io"
	"log"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/coracle/coracle/internal/enrol"
	"github.com/coracle/coracle/internal/network/iface"
	"github.com/coracle/coracle/internal/pki"
	it "github.com/coracle/coracle/internal/runtime/image/imagetest"
	"github.com/coracle/coracle/internal/testenv"
	"github.com/coracle/coracle/test/rig"
)

// refused runs a command that must fail and say want. One that goes on running instead is killed.
func refused(t *testing.T, host *rig.Host, want string, words ...string) {
	t.Helper()
	p := host.Start(append([]string{"coracle"}, words...)...)
	select {
	case <-p.Ended():
	case <-time.After(testenv.Patience):
		p.Kill()
		defer host.Run(t, "coracle", "leave")
	}
	if p.Cmd.ProcessState.ExitCode() != 1 || !strings.Contains(p.Output(), want) {
		t.Errorf("%v: want it to fail with %q, and got %v:\n%s", words, want, p.Cmd.ProcessState, p.Output())
	}
}

// serverOfTomorrow is another cluster's server, whose clock is a day ahead. It returns its URL and the pin of its authority.
func (m *machines) serverOfTomorrow(t *testing.T) (url, pin string) {
	authority, err := pki.NewAuthority("kubernetes")
	it.Check(t, err)
	pair, err := authority.Issue(pki.Identity{Hosts: []string{enrol.ServerName}})
	it.Check(t, err)
	certificate, err := pair.TLS()
	it.Check(t, err)
	certificate.Certificate = append(certificate.Certificate, authority.Cert.Raw)
	listener := m.desk.Listen(t, m.desk.Address.String()+":0")
	server := http.Server{ErrorLog: log.New(io.Discard, "", 0), Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Date", time.Now().Add(24*time.Hour).UTC().Format(http.TimeFormat))
	})}
	go func() {
		_ = server.Serve(tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{certificate}}))
	}()
	return "https://" + listener.Addr().String(), enrol.Digest(string(authority.Cert.RawSubjectPublicKeyInfo))
}

func (m *machines) badInput(t *testing.T) {
	host, url := m.network.Host("stranger"), m.api().url(6443)
	it.Check(t, host.Do(func() error {
		return iface.Route(netlink.Route{Dst: iface.Net(netip.MustParsePrefix("10.244.9.0/24")), Gw: []byte{192, 0, 2, 1}})
	}))
	before := stateOf(t, host)
	join := func(want, url, token string, flags ...string) {
		t.Helper()
		refused(t, host, want, slices.Concat([]string{"join", url, "--token", token, "--node-name", "stranger"}, flags)...)
	}
	expired, revoked := m.api().Run(t, "coracle", "token", "create", "--ttl", "1s"), m.api().Run(t, "coracle", "token", "create")
	m.api().Run(t, "coracle", "token", "revoke", revoked)
	wrong, err := enrol.ParseToken(m.token)
	it.Check(t, err)
	wrong.Secret = strings.Repeat("a", len(wrong.Secret))
	otherURL, otherPin := m.serverOfTomorrow(t)
	other := enrol.Token{ID: wrong.ID, Secret: wrong.Secret, Pin: otherPin}

	join("the token is wrong", url, wrong.String())
	join("was revoked", url, revoked)
	awaitText(t, "xpired", func() (string, error) { return m.api().Try("coracle", "token", "list") })
	join("expired at", url, expired)
	join("wrong CA", otherURL, m.token)
	join("clock skew", otherURL, other.String())
	join(`"node1" is already in use`, url, m.token, "--node-name", "node1")
	join("no link of this machine has the IPv4 address 192.0.2.200", url, m.token, "--address", "192.0.2.200")
	join("pod range 10.244.0.0/16 clashes with this machine's route to 10.244.9.0/24", url, m.token)
	refused(t, host, "has not joined", "join")
	refused(t, host, "has not joined", "leave")
	compareStates(t, before, stateOf(t, host))
	if names := m.kubectl(t, "get", "nodes", "-o", "name"); strings.Contains(names, "stranger") {
		t.Errorf("a machine that was refused has left its Node:\n%s", names)
	}

	refused(t, m.nodes[0].Host, "only a node", "kubeconfig")
	refused(t, m.nodes[0].Host, "running already", "join")
	refused(t, m.nodes[0].Host, "a node already", "join", url, "--token", m.token, "--name", "second", "--node-name", "twice")
	refused(t, host, "etcd is unreachable", slices.Concat([]string{"server", "--etcd-wait", "1s", "--etcd-endpoints", "https://192.0.2.200:2379"}, m.etcdFlags[2:])...)
}
