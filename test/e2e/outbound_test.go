package e2e

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/miekg/dns"
	"golang.org/x/sys/unix"

	"github.com/coracle/coracle/internal/linux/netns"
	"github.com/coracle/coracle/internal/network/iface"
	"github.com/coracle/coracle/internal/testenv"
	"github.com/coracle/coracle/test/rig"
)

// island stands in for the user's machine: a network namespace with no link to
// anywhere, and a resolv.conf of its own.
type island struct {
	*testing.T
	ns         *os.File
	resolvConf string
	cluster    *rig.Cluster
}

const neighbour = "198.51.100.1"

func newIsland(t *testing.T) *island {
	testenv.NeedRoot(t)
	i := &island{T: t, cluster: rig.New(t), resolvConf: filepath.Join(t.TempDir(), "resolv.conf")}
	var err error
	if i.ns, err = netns.New(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = i.ns.Close() })
	i.do(func() error {
		_, err := iface.Up("lo", netip.MustParseAddr(neighbour))
		return err
	})
	return i
}

func (i *island) do(fn func() error) {
	i.Helper()
	if err := netns.Do(i.ns, fn); err != nil {
		i.Fatal(err)
	}
}

// run starts a command on the island, without the tests' usual CORACLE_OFFLINE.
func (i *island) run(words ...string) (string, error) {
	cmd := i.cluster.Command(words...)
	cmd.Env = slices.DeleteFunc(cmd.Env, func(v string) bool { return strings.HasPrefix(v, "CORACLE_OFFLINE=") })
	var out []byte
	err := netns.Do(i.ns, func() (err error) {
		if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
			return err
		}
		if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
			return err
		}
		if err := unix.Mount(i.resolvConf, "/etc/resolv.conf", "", unix.MS_BIND, ""); err != nil {
			return err
		}
		out, err = cmd.CombinedOutput()
		return err
	})
	return strings.TrimSpace(string(out)), err
}

func (i *island) mustRun(words ...string) {
	i.Helper()
	if out, err := i.run(words...); err != nil {
		i.Fatalf("%v: %v\n%s", words, err, out)
	}
}

// await waits until a toolbox command in the pod prints want.
func (i *island) await(want string, words ...string) {
	i.Helper()
	testenv.Eventually(i, fmt.Sprintf("%v prints %q", words, want), func() error {
		if out, err := i.run(append([]string{"kubectl", "exec", "client", "--", "toolbox"}, words...)...); !strings.Contains(out, want) {
			return fmt.Errorf("%s (%v)", out, err)
		}
		return nil
	})
}

func (i *island) serveHTTP(address string) {
	i.do(func() error {
		listener, err := net.Listen("tcp4", address)
		if err == nil {
			server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, "hello from ", address) })}
			go func() { _ = server.Serve(listener) }()
			i.Cleanup(func() { _ = server.Close() })
		}
		return err
	})
}

// useResolver makes the machine's resolver one at host, which gives one answer for example.test.
func (i *island) useResolver(host, answer string) {
	i.do(func() error {
		conn, err := net.ListenPacket("udp4", host+":53")
		if err == nil {
			go func() {
				_ = dns.ActivateAndServe(nil, conn, dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
					reply := new(dns.Msg).SetReply(query)
					reply.RecursionAvailable = true
					if q := query.Question[0]; q.Name == "example.test." && q.Qtype == dns.TypeA {
						reply.Answer = []dns.RR{&dns.A{Hdr: dns.RR_Header{Name: q.Name, Rrtype: q.Qtype, Class: q.Qclass}, A: net.ParseIP(answer)}}
					}
					_ = w.WriteMsg(reply)
				}))
			}()
			i.Cleanup(func() { _ = conn.Close() })
		}
		return errors.Join(err, os.WriteFile(i.resolvConf, []byte("nameserver "+host+"\n"), 0o644))
	})
}

func TestPodsReachAServerBesideTheCluster(t *testing.T) {
	t.Parallel()
	i := newIsland(t)
	i.serveHTTP(neighbour + ":8000")
	i.serveHTTP("127.0.0.1:8001")
	i.useResolver("127.0.0.53", neighbour)
	i.mustRun("coracle", "up", "--workers", "0")
	i.mustRun("kubectl", "run", "client", "--image", rig.Toolbox)

	i.await("hello from "+neighbour, "get", "http://example.test:8000")
	for _, host := range []string{neighbour, "127.0.0.1", "10.243.0.1"} { // the user's loopback stays private
		i.await("connection refused", "get", "http://"+host+":8001")
	}

	// The laptop joins another network.
	i.useResolver(neighbour, "198.51.100.2")
	i.await("198.51.100.2", "lookup", "example.test")
	i.mustRun("kubectl", "delete", "pod", "client")
	i.mustRun("kubectl", "run", "client", "--image", rig.Toolbox, "--overrides", `{"spec": {"dnsPolicy": "None", "dnsConfig": {"nameservers": ["`+neighbour+`"]}}}`)
	i.await("198.51.100.2", "lookup", "example.test") // over UDP, with no help from the cluster's DNS

	i.mustRun("coracle", "delete")
	i.mustRun("coracle", "up", "--workers", "0", "--offline")
	i.mustRun("kubectl", "run", "client", "--image", rig.Toolbox)
	i.await("network is unreachable", "get", "http://"+neighbour+":8000")
	i.await("no such host", "lookup", "example.test")
}
