package clusterdns

import (
	"context"
	"fmt"
	"net"
	"sync"
	"testing"

	"github.com/miekg/dns"

	"github.com/coracle/coracle/internal/limit/limittest"
	"github.com/coracle/coracle/internal/testenv"
)

func TestConnectionsPastTheLimitAreRefused(t *testing.T) {
	address := start(t, shopResolver())["tcp"]
	limittest.Connections(t, maxOpen, func() (net.Conn, error) { return net.Dial("tcp", address) }, func() error {
		client := dns.Client{Net: "tcp", Timeout: testenv.Patience}
		_, _, err := client.Exchange(new(dns.Msg).SetQuestion("web.shop.svc.cluster.local.", dns.TypeA), address)
		return err
	})
}

func TestQueriesPastTheLimitAreRefusedWhileAResolverIsSilent(t *testing.T) {
	silent, err := net.ListenPacket("udp4", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	relay := Relay(silent.LocalAddr().String())
	ask := func(ctx context.Context) int {
		return relay(ctx, "udp", new(dns.Msg).SetQuestion("example.test.", dns.TypeA)).Rcode
	}
	testenv.Eventually(t, "one query more than the limit is refused", func() error {
		ctx, giveUp := context.WithCancel(t.Context())
		var waiting sync.WaitGroup
		defer waiting.Wait()
		defer giveUp()
		codes := make(chan int, maxOpen+1)
		for range maxOpen + 1 {
			waiting.Go(func() { codes <- ask(ctx) })
		}
		if first := <-codes; first != dns.RcodeRefused {
			return fmt.Errorf("the first answer is %s", dns.RcodeToString[first])
		}
		return nil
	})
	ended, end := context.WithCancel(t.Context())
	if end(); ask(ended) == dns.RcodeRefused {
		t.Error("the queries that ended left no room")
	}
}
