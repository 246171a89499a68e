package clusterdns

import (
	"context"
	"net/netip"
	"slices"
	"strings"

	"github.com/miekg/dns"

	"github.com/coracle/coracle/internal/network/addressing"
)

const (
	// maxAliases ends a loop of ExternalName Services.
	maxAliases = 8
	// maxGlue bounds the work for one SRV answer. A client looks up the other targets itself.
	maxGlue = 32
)

// Cluster answers for the cluster's names and addresses, and asks others about the rest.
func Cluster(catalog Catalog, plan addressing.Plan, others Resolver) Resolver {
	return cluster{zone{catalog, plan.DNS()}, plan, others}.resolve
}

type cluster struct {
	zone   zone
	plan   addressing.Plan
	others Resolver
}

func (c cluster) resolve(ctx context.Context, network string, query *dns.Msg) *dns.Msg {
	question := query.Question[0]
	answer := reply(query, dns.RcodeSuccess)
	name := question.Name
	for range maxAliases {
		records, exists, ours := c.lookUp(strings.ToLower(name))
		switch {
		case !ours && len(answer.Answer) == 0:
			return c.others(ctx, network, query)
		case !ours:
			rest := c.others(ctx, network, new(dns.Msg).SetQuestion(name, question.Qtype).SetEdns0(ednsSize, false))
			// The alias is true even if its target cannot be found.
			answer.Answer, answer.Truncated = append(answer.Answer, rest.Answer...), rest.Truncated
			return answer
		case question.Qclass != dns.ClassINET && question.Qclass != dns.ClassANY,
			question.Qtype == dns.TypeAXFR, question.Qtype == dns.TypeIXFR:
			return reply(query, dns.RcodeRefused)
		}
		answer.Authoritative = true
		records = matching(records, name, question.Qtype)
		answer.Answer = append(answer.Answer, records...)
		if len(records) == 1 && question.Qtype != dns.TypeCNAME {
			if alias, ok := records[0].(*dns.CNAME); ok {
				name = alias.Target
				continue
			}
		}
		if !exists {
			answer.Rcode = dns.RcodeNameError
		}
		if len(records) == 0 && dns.IsSubDomain(origin, name) {
			answer.Ns = []dns.RR{soa()}
		}
		answer.Extra = c.glue(records)
		return answer
	}
	return reply(query, dns.RcodeServerFailure)
}

func (c cluster) lookUp(name string) (records []dns.RR, exists, ours bool) {
	if dns.IsSubDomain(origin, name) {
		records, exists = c.zone.records(name)
		return records, exists, true
	}
	addr, ok := reversed(name)
	if !ok {
		return nil, false, false
	}
	records = c.zone.pointers(name, addr)
	exists = len(records) > 0
	return records, exists, exists || c.plan.Contains(addr)
}

// reversed reads the address from a name in in-addr.arpa.
func reversed(name string) (netip.Addr, bool) {
	digits, ok := strings.CutSuffix(name, ".in-addr.arpa.")
	addr, err := netip.ParseAddr(digits)
	if !ok || err != nil || !addr.Is4() {
		return netip.Addr{}, false
	}
	a := addr.As4()
	slices.Reverse(a[:])
	return netip.AddrFrom4(a), true
}

// matching keeps the records that answer a question, under the name as it was spelled.
func matching(records []dns.RR, name string, kind uint16) []dns.RR {
	return slices.DeleteFunc(records, func(record dns.RR) bool {
		h := record.Header()
		h.Name = name
		return h.Rrtype != kind && h.Rrtype != dns.TypeCNAME && kind != dns.TypeANY
	})
}

// glue gives the addresses of SRV records' targets.
func (c cluster) glue(records []dns.RR) []dns.RR {
	var extra []dns.RR
	seen := map[string]bool{}
	for _, record := range records {
		if srv, ok := record.(*dns.SRV); ok && !seen[srv.Target] && len(seen) < maxGlue {
			seen[srv.Target] = true
			found, _ := c.zone.records(srv.Target)
			extra = append(extra, matching(found, srv.Target, dns.TypeA)...)
		}
	}
	return extra
}
