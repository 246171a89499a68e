// Package clusterdns is the cluster's DNS. Each node answers its own pods from
// its copy of the Services, and passes other names to the user's resolvers.
package clusterdns

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/sync/errgroup"

	"github.com/coracle/coracle/internal/limit"
)

// ednsSize is the largest UDP answer that crosses common networks whole.
const ednsSize = 1232

// maxOpen bounds a server's TCP connections, and the queries that a resolver is passing on.
const maxOpen = 1000

// Resolver answers a query that has exactly one question and came over "udp" or "tcp".
type Resolver func(ctx context.Context, network string, query *dns.Msg) *dns.Msg

// Server holds a UDP and a TCP socket. Queries wait in them until it runs.
type Server struct {
	udp net.PacketConn
	tcp net.Listener
}

// Listen opens the sockets in the calling thread's network namespace.
func Listen(at netip.AddrPort) (*Server, error) {
	udp, err := net.ListenPacket("udp4", at.String())
	if err != nil {
		return nil, fmt.Errorf("serve DNS: %w", err)
	}
	tcp, err := net.Listen("tcp4", at.String())
	if err != nil {
		return nil, errors.Join(fmt.Errorf("serve DNS: %w", err), udp.Close())
	}
	return &Server{udp, tcp}, nil
}

// Run answers queries until ctx ends, and closes the sockets.
func (s *Server) Run(ctx context.Context, resolve Resolver) error {
	defer s.udp.Close()
	defer s.tcp.Close()
	group, ctx := errgroup.WithContext(ctx)
	// The library wakes after each ReadTimeout, even when idle.
	group.Go(func() error {
		return serve(ctx, &dns.Server{PacketConn: s.udp, UDPSize: dns.DefaultMsgSize, ReadTimeout: 24 * time.Hour, Handler: handler(ctx, "udp", resolve)})
	})
	group.Go(func() error {
		return serve(ctx, &dns.Server{Listener: limit.Connections(s.tcp, maxOpen), Handler: handler(ctx, "tcp", resolve)})
	})
	return group.Wait()
}

func serve(ctx context.Context, server *dns.Server) error {
	stop := func() bool { return false }
	defer func() { stop() }()
	server.NotifyStartedFunc = func() {
		stop = context.AfterFunc(ctx, func() { _ = server.Shutdown() }) // it fails only if the server has ended
	}
	if err := server.ActivateAndServe(); err != nil && ctx.Err() == nil {
		return fmt.Errorf("serve DNS: %w", err)
	}
	return nil
}

func handler(ctx context.Context, network string, resolve Resolver) dns.HandlerFunc {
	return func(w dns.ResponseWriter, query *dns.Msg) {
		_ = w.WriteMsg(respond(ctx, network, resolve, query)) // a client that has gone asks again
	}
}

// respond checks a query, and fits the answer to what the client can take.
func respond(ctx context.Context, network string, resolve Resolver, query *dns.Msg) *dns.Msg {
	// The library checks the count in the header, which need not be the truth.
	if len(query.Question) != 1 {
		return reply(query, dns.RcodeFormatError)
	}
	if query.Opcode != dns.OpcodeQuery {
		return reply(query, dns.RcodeNotImplemented)
	}
	answer := resolve(ctx, network, query)
	size := dns.MinMsgSize
	if options := query.IsEdns0(); options != nil {
		size = int(options.UDPSize())
		if answer.IsEdns0() == nil {
			answer.SetEdns0(ednsSize, options.Do())
		}
	}
	if network == "tcp" {
		size = dns.MaxMsgSize
	}
	answer.Truncate(size)
	return answer
}

func reply(query *dns.Msg, code int) *dns.Msg {
	answer := new(dns.Msg).SetRcode(query, code)
	answer.RecursionAvailable = true
	return answer
}
