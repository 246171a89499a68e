package integration

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/coracle/coracle/internal/cluster/server"
	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/enrol"
	"github.com/coracle/coracle/internal/testenv"
	"github.com/coracle/coracle/test/etcdtest"
)

// runningServer is `coracle server` in the test's process, and its administrator in the namespace default.
type runningServer struct {
	*apiUser
	admin   server.Admin
	dir     spec.Dir
	address netip.AddrPort
	// first is the token of the server that made the cluster.
	first *enrol.Token
	stop  func()
}

func newServerDir(t *testing.T) spec.Dir { return spec.Home(t.TempDir()).Cluster("test") }

func openServer(t *testing.T, dir spec.Dir, options server.Options) (*server.Server, error) {
	if !options.Listen.IsValid() {
		options.Listen = netip.AddrPortFrom(spec.Loopback(), 0)
	}
	return server.Open(t.Context(), dir, options)
}

// launchServer returns at once. The function that it returns waits for the server.
func launchServer(t *testing.T, dir spec.Dir, options server.Options) func() *runningServer {
	s := &runningServer{dir: dir}
	ctx, cancel := context.WithCancel(context.Background())
	ready, ended := make(chan struct{}), make(chan struct{})
	s.stop = func() { cancel(); <-ended }
	t.Cleanup(s.stop)
	go func() {
		defer close(ended)
		opened, err := openServer(t, dir, options)
		if err == nil {
			defer opened.Close()
			s.address = opened.Described.API
			err = opened.Run(ctx, func(first *enrol.Token) { s.first = first; close(ready) })
		}
		if err != nil {
			t.Errorf("server: %v", err)
		}
	}()
	return func() *runningServer {
		select {
		case <-ready:
		case <-ended:
			t.FailNow()
		}
		s.admin = must(server.Connect(dir))(t)
		c := &cluster{Interface: s.admin}
		c.awaitAccount(t, metav1.NamespaceDefault)
		s.apiUser = (&apiUser{t: t, cluster: c, namespace: metav1.NamespaceDefault}).with(s.admin.Config)
		return s
	}
}

func (s *runningServer) newToken(life time.Duration) enrol.Token {
	return must(enrol.NewTokens(s).Create(s.t.Context(), s.admin.Authority, life, ""))(s.t)
}

// request is a new machine's. Nothing is ever sent to its address, which is one for documentation.
func (s *runningServer) request(token enrol.Token, name string, host byte) enrol.Request {
	return enrol.Request{Dir: s.t.TempDir(), URL: s.admin.Config.Host, Token: token.String(), Name: name, Address: netip.AddrFrom4([4]byte{192, 0, 2, host})}
}

func (s *runningServer) asMember(m *enrol.Member) *apiUser {
	return s.with(&rest.Config{Host: s.admin.Config.Host, Transport: m.Transport(&http.Transport{}), QPS: -1})
}

func wantError(t *testing.T, what string, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("%s: want an error with %q, got %v", what, part, err)
	}
}

// together runs do for each number below n at once, and returns the errors by number.
func together(n int, do func(i int) error) []error {
	errs := make([]error, n)
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() { errs[i] = do(i) })
	}
	all.Wait()
	return errs
}

func successes(errs []error) (n int) {
	for _, err := range errs {
		if err == nil {
			n++
		}
	}
	return n
}

// etcdMember is a real etcd of one member, on loopback.
type etcdMember struct {
	files                 etcdtest.Files
	dataDir, client, peer string
}

func newEtcd(t *testing.T) etcdMember {
	// On 127.0.0.1, another test could take a port while etcd is down. Cables are there, though.
	const own = "127.255.0.18"
	client, peer := must(net.Listen("tcp4", own+":0"))(t), must(net.Listen("tcp4", own+":0"))(t)
	defer client.Close()
	defer peer.Close()
	return etcdMember{etcdtest.NewFiles(t, own, "127.0.0.1"), t.TempDir(), client.Addr().String(), peer.Addr().String()}
}

func (e etcdMember) start(t *testing.T) (kill func()) {
	cmd := exec.Command(etcdtest.Program(t), etcdtest.Args(e.files, "one", e.dataDir, "https://"+e.client, "https://"+e.peer, "one=https://"+e.peer)...)
	var log strings.Builder
	cmd.Stderr = &log
	check(t, cmd.Start())
	kill = sync.OnceFunc(func() {
		_ = cmd.Process.Kill()
		if err := cmd.Wait(); t.Failed() {
			t.Logf("etcd: %v\n%.3000s", err, &log)
		}
	})
	t.Cleanup(kill)
	return kill
}

func (e etcdMember) options(address string) server.Options {
	return server.Options{Etcd: server.Etcd{
		Endpoints: []string{"https://" + address}, CAFile: e.files.CA, CertFile: e.files.Cert, KeyFile: e.files.Key, Patience: testenv.Patience,
	}}
}

// cable carries connections to an address, unless it is pulled.
type cable struct {
	net.Listener
	mu sync.Mutex
	// plugged ends when it is pulled.
	plugged context.Context
	pull    context.CancelFunc
}

func newCable(t *testing.T, to string) *cable {
	c := &cable{Listener: must(net.Listen("tcp4", "127.0.0.1:0"))(t)}
	c.plug()
	t.Cleanup(func() { c.pull(); _ = c.Close() })
	go func() {
		for near, err := c.Accept(); err == nil; near, err = c.Accept() {
			c.mu.Lock()
			go carry(c.plugged, near, to)
			c.mu.Unlock()
		}
	}()
	return c
}

func (c *cable) plug() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.plugged, c.pull = context.WithCancel(context.Background())
}

func carry(ctx context.Context, near net.Conn, to string) {
	defer near.Close()
	far, err := new(net.Dialer).DialContext(ctx, "tcp4", to)
	if err != nil {
		return
	}
	defer context.AfterFunc(ctx, func() { _ = far.Close() })()
	go func() { _, _ = io.Copy(far, near); _ = far.Close() }()
	_, _ = io.Copy(near, far)
}

func (s *runningServer) awaitEvent(part string) {
	s.t.Helper()
	testenv.Eventually(s.t, "an event says "+part, func() error {
		events, err := s.CoreV1().Events(s.namespace).List(s.t.Context(), metav1.ListOptions{})
		if err == nil && !strings.Contains(events.String(), part) {
			err = fmt.Errorf("none of %d does", len(events.Items))
		}
		return err
	})
}
