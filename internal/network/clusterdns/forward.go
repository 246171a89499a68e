package clusterdns

import (
	"context"
	"net"
	"time"

	"github.com/miekg/dns"

	"github.com/coracle/coracle/internal/limit"
)

const (
	// serverTimeout leaves time to try a second resolver within a client's usual five seconds.
	serverTimeout = 2 * time.Second
	// relayTimeout covers the three resolvers that resolv.conf may name.
	relayTimeout = 3*serverTimeout + time.Second
)

// Relay passes queries to one server, which passes them on in turn.
func Relay(server string) Resolver {
	return bounded(func(ctx context.Context, network string, query *dns.Msg) *dns.Msg {
		return ask(ctx, dns.Client{Net: network, Timeout: relayTimeout}, query, server)
	})
}

// System passes queries to the resolvers that a resolv.conf names. It reads the
// file for each query, so it follows a laptop from one network to the next.
func System(resolvConf string) Resolver {
	return bounded(func(ctx context.Context, network string, query *dns.Msg) *dns.Msg {
		servers := []string{"127.0.0.1"} // the C library's default
		if config, err := dns.ClientConfigFromFile(resolvConf); err == nil && len(config.Servers) > 0 {
			servers = config.Servers
		}
		var answer *dns.Msg
		for _, server := range servers {
			answer = ask(ctx, dns.Client{Net: network, Timeout: serverTimeout}, query, net.JoinHostPort(server, "53"))
			if answer.Rcode != dns.RcodeServerFailure && answer.Rcode != dns.RcodeRefused {
				break
			}
		}
		return answer
	})
}

// bounded refuses queries while maxOpen wait for another server. The cluster's own names never wait, so they are still answered.
func bounded(forward Resolver) Resolver {
	slots := limit.NewSlots(maxOpen)
	return func(ctx context.Context, network string, query *dns.Msg) *dns.Msg {
		if !slots.Take() {
			return reply(query, dns.RcodeRefused)
		}
		defer slots.Free()
		return forward(ctx, network, query)
	}
}

// Offline says that no name exists. After any other error code, musl's resolver
// waits out its whole timeout.
func Offline(_ context.Context, _ string, query *dns.Msg) *dns.Msg {
	return reply(query, dns.RcodeNameError)
}

func ask(ctx context.Context, client dns.Client, query *dns.Msg, server string) *dns.Msg {
	conn, err := client.DialContext(ctx, server)
	if err != nil {
		return reply(query, dns.RcodeServerFailure)
	}
	defer conn.Close()
	// The library heeds a context's deadline, but not its cancellation.
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	answer, _, err := client.ExchangeWithConnContext(ctx, query, conn)
	if err != nil {
		return reply(query, dns.RcodeServerFailure)
	}
	return answer
}
