package clusterdns

import (
	"context"
	"math/rand/v2"
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/miekg/dns"
)

// start serves on loopback, and gives the address for each network.
func start(t *testing.T, resolve Resolver) map[string]string {
	server, err := Listen(netip.MustParseAddrPort("127.0.0.1:0"))
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- server.Run(ctx, resolve) }()
	t.Cleanup(func() {
		cancel()
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	return map[string]string{"udp": server.udp.LocalAddr().String(), "tcp": server.tcp.Addr().String()}
}

func exchange(t *testing.T, network, address string, query *dns.Msg) *dns.Msg {
	t.Helper()
	answer, _, err := (&dns.Client{Net: network, Timeout: time.Minute}).Exchange(query, address)
	if err != nil {
		t.Fatal(err)
	}
	return answer
}

func TestALargeAnswerNeedsEDNSOrTCP(t *testing.T) {
	direct := start(t, shopResolver())
	for network, address := range direct {
		relayed := start(t, Relay(address))[network]
		for _, address := range []string{address, relayed} {
			query := new(dns.Msg).SetQuestion("big.shop.svc.cluster.local.", dns.TypeA)
			if got := exchange(t, network, address, query); got.Truncated != (network == "udp") || network == "tcp" && len(got.Answer) != 200 {
				t.Errorf("over %s: %d records, truncated: %v", network, len(got.Answer), got.Truncated)
			}
			if got := exchange(t, network, address, query.SetEdns0(4096, false)); got.Truncated || len(got.Answer) != 200 {
				t.Errorf("over %s with EDNS: %d records", network, len(got.Answer))
			}
		}
	}
}

func TestARelayWithNoServerFails(t *testing.T) {
	gone, err := net.ListenPacket("udp4", "127.0.0.1:0")
	if err != nil || gone.Close() != nil {
		t.Fatal(err)
	}
	got := Relay(gone.LocalAddr().String())(t.Context(), "udp", new(dns.Msg).SetQuestion("example.test.", dns.TypeA))
	if got.Rcode != dns.RcodeServerFailure {
		t.Errorf("got %v", got)
	}
}

func TestMalformedQueriesDoNoHarm(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	good := new(dns.Msg).SetQuestion("_http._tcp.web.shop.svc.cluster.local.", dns.TypeSRV).SetEdns0(1232, true)
	good.Id = 1
	for network, address := range start(t, shopResolver()) {
		for i := range 400 {
			packet, err := good.Pack()
			if err != nil {
				t.Fatal(err)
			}
			if i < len(packet) {
				packet = packet[:i]
			} else {
				packet[random.IntN(len(packet))], packet[random.IntN(len(packet))] = byte(random.Uint32()), byte(random.Uint32())
			}
			conn, err := dns.Dial(network, address)
			if err != nil {
				t.Fatal(err)
			}
			if _, err := conn.Write(packet); err != nil || conn.Close() != nil {
				t.Fatal(err)
			}
			if got := exchange(t, network, address, good); len(got.Answer) != 1 {
				t.Fatalf("after % x over %s: %v", packet, network, got)
			}
		}
	}
}

// FuzzRespond holds that any query which the library reads gets an answer that it can write.
func FuzzRespond(f *testing.F) {
	for name, kind := range map[string]uint16{
		"_http._tcp.web.shop.svc.cluster.local.": dns.TypeSRV, "10-244-0-1.shop.pod.cluster.local.": dns.TypeA, "1.0.96.10.in-addr.arpa.": dns.TypePTR,
	} {
		packet, err := new(dns.Msg).SetQuestion(name, kind).Pack()
		if err != nil {
			f.Fatal(err)
		}
		f.Add(packet)
	}
	resolve := shopResolver()
	f.Fuzz(func(t *testing.T, packet []byte) {
		if query := new(dns.Msg); query.Unpack(packet) == nil {
			answer := respond(t.Context(), "udp", resolve, query)
			if _, err := answer.Pack(); err != nil || answer.Id != query.Id || !answer.Response {
				t.Errorf("%v\ngot %v\nerror %v", query, answer, err)
			}
		}
	})
}
