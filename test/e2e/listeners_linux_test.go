package e2e

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/coracle/coracle/internal/linux/netns"
	it "github.com/coracle/coracle/internal/runtime/image/imagetest"
	"github.com/coracle/coracle/internal/testenv"
	"github.com/coracle/coracle/test/rig"
)

// listeners lists the sockets on which some processes wait for callers, in any of those processes'
// network namespaces, as "NAMESPACE PROTOCOL ADDRESS". names says what to call each process's namespace.
func listeners(t *testing.T, names map[int]string) []string {
	held, found := map[string]bool{}, map[string]bool{}
	for pid := range names {
		links, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid)) // the pattern is valid
		for _, link := range links {
			target, _ := os.Readlink(link) // it may have been closed
			held[target] = true
		}
	}
	for pid, name := range names {
		for _, protocol := range []string{"tcp", "tcp6", "udp", "udp6", "unix"} {
			table, err := os.ReadFile(fmt.Sprintf("/proc/%d/net/%s", pid, protocol))
			if err != nil && !strings.HasSuffix(protocol, "6") { // a kernel may have no IPv6
				t.Fatal(err)
			}
			for line := range strings.Lines(string(table)) {
				// proc_net(5) gives the columns. 0A is listening, 07 unconnected, and 00010000 accepting.
				switch f := strings.Fields(line); {
				case protocol == "unix" && f[3] == "00010000" && held["socket:["+f[6]+"]"]:
					found["file unix "+strings.TrimPrefix(strings.TrimLeft(strings.TrimPrefix(f[7], "/proc/self/fd/"), "0123456789"), "/")] = true
				case protocol != "unix" && (f[3] == "0A" || f[3] == "07" && protocol[0] == 'u') && held["socket:["+f[9]+"]"]:
					found[name+" "+protocol+" "+socketAddress(f[1])] = true
				}
			}
		}
	}
	return slices.Sorted(maps.Keys(found))
}

// socketAddress leaves an IPv6 address, which no part should have, as the kernel writes it.
func socketAddress(column string) string {
	host, port, _ := strings.Cut(column, ":")
	address, hostErr := strconv.ParseUint(host, 16, 32)
	number, portErr := strconv.ParseUint(port, 16, 16)
	if len(host) != 8 || hostErr != nil || portErr != nil {
		return column
	}
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte(binary.NativeEndian.AppendUint32(nil, uint32(address)))), uint16(number)).String()
}

// startDashboard returns the dashboard's process and its address, with the token.
func startDashboard(t *testing.T, c *rig.Cluster, flags ...string) (pid int, address string) {
	cmd := c.Command(append([]string{"coracle", "dashboard"}, flags...)...)
	out, err := cmd.StdoutPipe()
	it.Check(t, errors.Join(err, cmd.Start()))
	t.Cleanup(func() {
		if err := errors.Join(cmd.Process.Signal(os.Interrupt), cmd.Wait()); err != nil {
			t.Errorf("the dashboard ended with %v", err)
		}
	})
	address, err = bufio.NewReader(out).ReadString('\n')
	it.Check(t, err)
	return cmd.Process.Pid, strings.TrimSpace(address)
}

func TestNoListenerServesACallerWithoutCredentials(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "--workers", "0", "--simulated", "1", "--openshift")
	described, err := c.Dir().Load()
	it.Check(t, err)
	dashboardPID, page := startDashboard(t, c, "--allow-changes")
	dashboard, _, _ := strings.Cut(strings.TrimPrefix(page, "http://"), "/")
	agent := netip.AddrPortFrom(described.Network.Node(0), 10250).String()

	t.Run("these are all the listeners", func(t *testing.T) {
		places := map[int]string{dashboardPID: "machine"}
		for _, part := range c.Parts(t) {
			places[part.PID] = map[string]string{"supervisor": "machine", "host": "machine", "control-plane": "fabric", "simulated": "fabric", "keeper": "node", "agent": "node"}[part.Name]
			if places[part.PID] == "" {
				t.Fatalf("where does the part %s run?", part.Name)
			}
		}
		// docs/security.md says who can reach each. DNS asks for no credentials, and only the cluster reaches it.
		dns, relay := described.Network.DNS().String()+":53", described.Network.Gateway().String()+":53"
		want := []string{
			"machine tcp " + described.API.String(), "machine tcp " + dashboard,
			"fabric tcp " + described.InsideAPI().String(), "fabric tcp " + relay, "fabric udp " + relay,
			"node tcp " + agent, "node tcp " + dns, "node udp " + dns,
			"file unix control.sock", "file unix images.sock", "file unix keeper.sock",
		}
		slices.Sort(want)
		testenv.Eventually(t, "the listeners are the known ones", func() error {
			if got := listeners(t, places); !slices.Equal(got, want) {
				return errors.New(cmp.Diff(want, got))
			}
			return nil
		})
	})

	api := func(host string) map[string]string {
		codes := map[string]string{}
		for code, paths := range map[string]string{
			"200": "/healthz /livez /readyz /version",
			"403": "/ /api /apis /api/v1/secrets /api/v1/pods?watch=1 /api/v1/namespaces/kube-public/configmaps /apis/metrics.k8s.io/v1beta1/nodes " +
				"/apis/project.openshift.io/v1/projects /openapi/v2 /openapi/v3 /metrics /debug/pprof/ /healthz/../api/v1/secrets /healthz/%2e%2e/api " +
				"/coracle/settings /coracle/journal /openid/v1/jwks /api/v1/nodes/" + c.Node("control-plane") + "/proxy/pods",
		} {
			for path := range strings.FieldsSeq(paths) {
				codes["https://"+host+path] = code
			}
		}
		return codes
	}
	inside := api(described.InsideAPI().String())
	for path := range strings.FieldsSeq("/ /pods /configz /healthz /metrics/cadvisor /stats/summary /containerLogs/a/b/c /exec/a/b/c /portForward/a/b /probes/a/b") {
		inside["https://"+agent+path] = "401"
	}

	t.Run("from the machine", func(t *testing.T) {
		outside := api(described.API.String())
		for path := range strings.FieldsSeq("/ /?token=guess /main.js /stream /guess/why") {
			outside["http://"+dashboard+path] = "401"
		}
		outside[page] = "200"
		wantCodes(t, outside, nil)
		testenv.NeedRoot(t) // to enter the fabric from outside its user namespace
		fabric, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", c.PID(t, "control-plane", "")))
		it.Check(t, err)
		defer fabric.Close()
		wantCodes(t, inside, func(ctx context.Context, network, address string) (net.Conn, error) {
			return netns.Dial(ctx, fabric, network, address)
		})
	})

	fromPod := maps.Clone(inside)
	maps.Copy(fromPod, api("kubernetes.default.svc.cluster.local"))
	// A pod's loopback is not the machine's, so even the token is no use there.
	fromPod[page], fromPod["https://"+described.API.String()+"/version"] = "connection refused", "connection refused"
	urls := slices.Sorted(maps.Keys(fromPod))
	for name, fields := range map[string]string{"plain": "", "host": "hostNetwork: true, hostPID: true, hostIPC: true, dnsPolicy: ClusterFirstWithHostNet,"} {
		t.Run("from a "+name+" pod", func(t *testing.T) {
			ns := c.Namespace(t)
			runToolbox(ns, name, fields+"nodeName: "+c.Node("control-plane")+", volumes: [{name: v, hostPath: {path: /}}]", "volumeMounts: [{name: v, mountPath: /node}]")
			out, err := ns.Exec(name, append([]string{"status"}, urls...)...)
			it.Check(t, err)
			for i, got := range strings.SplitN(out+strings.Repeat("\n", len(urls)), "\n", len(urls)+1)[:len(urls)] {
				if !strings.HasSuffix(got, fromPod[urls[i]]) {
					t.Errorf("%s: got %q, want %s", urls[i], got, fromPod[urls[i]])
				}
			}
			// The sockets that are files lie in the cluster's directory.
			for _, root := range []string{"", "/node", "/proc/1/root"} {
				wantExec(t, ns, name, "ls "+root+c.Dir().Run(), "no such file|permission denied")
			}
		})
	}
}

func wantCodes(t *testing.T, codes map[string]string, dial func(context.Context, string, string) (net.Conn, error)) {
	transport := &http.Transport{DialContext: dial, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}
	defer transport.CloseIdleConnections()
	for url, want := range codes {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
		it.Check(t, err)
		// Nobody vouches for these, so they must count for nothing.
		request.Header.Set("X-Remote-User", "admin")
		request.Header.Set("X-Remote-Group", "system:masters")
		response, err := transport.RoundTrip(request)
		it.Check(t, err)
		if it.Check(t, response.Body.Close()); strconv.Itoa(response.StatusCode) != want {
			t.Errorf("%s: got %s, want %s", url, response.Status, want)
		}
	}
}
