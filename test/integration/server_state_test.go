package integration

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/coracle/coracle/internal/api/store"
	"github.com/coracle/coracle/internal/cluster/controlplane"
	"github.com/coracle/coracle/internal/cluster/inprocess"
	"github.com/coracle/coracle/internal/cluster/server"
	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/enrol"
	"github.com/coracle/coracle/internal/enrol/registrar"
	"github.com/coracle/coracle/internal/pki"
	"github.com/coracle/coracle/internal/testenv"
)

func TestServerRefusesBadFlagsAndLeavesNothing(t *testing.T) {
	t.Parallel()
	e := newEtcd(t) // never started
	etcd := func(change func(*server.Etcd)) server.Options {
		o := e.options(e.client)
		o.Etcd.Patience = 0
		change(&o.Etcd)
		return o
	}
	plain := func(url string) server.Options { return server.Options{Etcd: server.Etcd{Endpoints: []string{url}}} }
	for want, options := range map[string]server.Options{
		"with --advertise IP":     {Listen: netip.MustParseAddrPort("0.0.0.0:0")},
		"it listens on loopback":  {Advertise: netip.MustParseAddr("192.0.2.1")},
		"--tls-san takes":         {Hosts: []string{"a b"}},
		"overlaps the Service":    {Pods: netip.MustParsePrefix("10.0.0.0/8")},
		"too small":               {Pods: netip.MustParsePrefix("10.0.0.0/25")},
		"takes URLs":              plain("127.0.0.1:2379"),
		"beyond loopback":         plain("http://etcd.invalid:2379"),
		"all three":               etcd(func(e *server.Etcd) { e.KeyFile = "" }),
		"add --etcd-endpoints":    etcd(func(e *server.Etcd) { e.Endpoints = nil }),
		"holds no certificate":    etcd(func(e *server.Etcd) { e.CAFile = e.KeyFile }),
		"are no pair":             etcd(func(e *server.Etcd) { e.CertFile = e.CAFile }),
		"--etcd-keyfile: ":        etcd(func(e *server.Etcd) { e.KeyFile += ".absent" }),
		"etcd is unreachable; ch": etcd(func(*server.Etcd) {}),
	} {
		dir := newServerDir(t)
		_, err := openServer(t, dir, options)
		wantError(t, "open", err, want)
		if _, err := os.Stat(string(dir)); err == nil {
			t.Errorf("%s: the directory is left", want)
		}
	}
}

func TestRestoreBringsBackObjectsKeysAndNodes(t *testing.T) {
	t.Parallel()
	ctx, file := t.Context(), filepath.Join(t.TempDir(), "backup.db")
	s := launchServer(t, newServerDir(t), server.Options{})()
	member := must(enrol.Join(ctx, s.request(*s.first, "a", 1)))(t)
	s.create("v1 ConfigMap before", "")
	must(s.admin.Backup(ctx, file))(t)
	seen := must(strconv.Atoi(s.create("v1 ConfigMap after", "").GetResourceVersion()))(t)
	s.stop()

	whole := must(os.ReadFile(file))(t)
	flipped := append([]byte{whole[0] + 1}, whole[1:]...)
	for _, contents := range [][]byte{nil, whole[:len(whole)/2], flipped, []byte("text")} {
		check(t, os.WriteFile(file+".bad", contents, 0o600))
		_, err := server.Restore(ctx, s.dir, file+".bad")
		wantError(t, "a damaged backup", err, "checksum does not match")
	}
	must(os.Stat(must(server.Restore(ctx, s.dir, file))(t)))(t)

	elsewhere := newServerDir(t)
	must(server.Restore(ctx, elsewhere, file))(t)
	for _, dir := range []spec.Dir{s.dir, elsewhere} {
		restored := launchServer(t, dir, server.Options{})()
		must(restored.get("v1 ConfigMap before"))(t)
		must(restored.asMember(member).get("v1 Node a"))(t)
		if version := must(strconv.Atoi(restored.create("v1 ConfigMap after", "").GetResourceVersion()))(t); version <= seen {
			t.Errorf("versions went back from %d to %d", seen, version)
		}
		restored.stop()
	}

	_, err := openServer(t, elsewhere, server.Options{Etcd: server.Etcd{Endpoints: []string{"http://127.0.0.1:1"}}})
	wantError(t, "another kind of etcd", err, "is in the embedded etcd")
	opened := must(store.OpenEmbedded(ctx, elsewhere.Etcd()))(t)
	must(opened.Etcd().Put(ctx, "/coracle/cluster", `{"format": 2, "secrets": "of a new kind"}`))(t)
	opened.Close()
	_, err = openServer(t, elsewhere, server.Options{})
	wantError(t, "a newer format", err, "has format 2")
}

// No server dials the others here, so they can have addresses that are not on loopback, as endpoints must.
func TestKubernetesServiceFollowsTheLiveServers(t *testing.T) {
	t.Parallel()
	listener := must(net.Listen("tcp4", "127.0.0.1:0"))(t)
	c := &cluster{Cluster: must(inprocess.New(t.TempDir()))(t)}
	c.Spec.API, c.Spec.Server = netip.MustParseAddrPort(listener.Addr().String()), &spec.Server{Advertise: spec.Loopback()}
	check(t, os.MkdirAll(string(c.Dir), 0o700))
	opened := must(store.OpenEmbedded(t.Context(), c.Dir.Etcd()))(t)
	var secondLives atomic.Bool
	site := &controlplane.Site{
		Store: opened, Serving: func(context.Context, kubernetes.Interface) error { return nil },
		Servers: func(context.Context) ([]registrar.Server, error) {
			return []registrar.Server{
				{Address: netip.MustParseAddrPort("192.0.2.2:7443"), Live: secondLives.Load()},
				{Address: netip.MustParseAddrPort("192.0.2.1:7443"), Live: true}, {Address: c.Spec.API, Live: true},
			}, nil
		},
	}
	var running sync.WaitGroup
	t.Cleanup(func() { running.Wait(); opened.Close() })
	running.Go(func() {
		if err := controlplane.Run(t.Context(), controlplane.Config{Dir: c.Dir, Cluster: c.Spec, Secrets: c.Secrets, Listeners: []net.Listener{listener}, Site: site}); err != nil {
			t.Error(err)
		}
	})
	client := must(kubernetes.NewForConfig(c.configFor(t, pki.Identity{User: "admin", Groups: []string{"system:masters"}})))(t)
	for _, want := range []string{"192.0.2.1:7443 ", "192.0.2.1:7443 192.0.2.2:7443 ", "192.0.2.1:7443 "} {
		secondLives.Store(len(want) > 20)
		testenv.Eventually(t, "the endpoints are "+want, func() error {
			slice, err := client.DiscoveryV1().EndpointSlices("default").Get(t.Context(), "kubernetes", metav1.GetOptions{})
			got := ""
			for _, endpoint := range slice.Endpoints {
				got += fmt.Sprintf("%s:%d ", endpoint.Addresses[0], *slice.Ports[0].Port)
			}
			if err == nil && got != want {
				err = fmt.Errorf("they are %s", got)
			}
			return err
		})
	}
}
