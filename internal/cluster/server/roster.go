package server

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/klog/v2"

	"github.com/coracle/coracle/internal/api/store"
	"github.com/coracle/coracle/internal/enrol/registrar"
)

// A server's key under knownPrefix stays, so that no node ever gets its names. The
// one under livePrefix goes with an etcd lease, and so does not depend on any two clocks agreeing.
const (
	rosterPrefix = "/coracle/servers/"
	knownPrefix  = rosterPrefix + "known/"
	livePrefix   = rosterPrefix + "live/"
)

const presenceSeconds, presenceRenewal = 10, 2 * time.Second

// roster is the list of a cluster's servers.
type roster struct {
	store *store.Store
	self  registrar.Server
	lease clientv3.LeaseID
}

func (r *roster) list(ctx context.Context) (servers []registrar.Server, err error) {
	found, err := r.store.Etcd().Get(ctx, rosterPrefix, clientv3.WithPrefix())
	if err != nil {
		return nil, fmt.Errorf("list the servers: %w", err)
	}
	live := map[string]bool{}
	for _, entry := range found.Kvs {
		if address, ok := strings.CutPrefix(string(entry.Key), livePrefix); ok {
			live[address] = true
		}
	}
	for _, entry := range found.Kvs {
		var server registrar.Server
		if !strings.HasPrefix(string(entry.Key), knownPrefix) {
			continue
		}
		if err := json.Unmarshal(entry.Value, &server); err != nil {
			return nil, fmt.Errorf("read %s from etcd: %w", entry.Key, err)
		}
		if server.Live = live[server.Address.String()]; !r.store.Shared() {
			server.Live = server.Address == r.self.Address
		}
		servers = append(servers, server)
	}
	return servers, nil
}

// checkPort is needed because the endpoints of the kubernetes Service have one port among them.
func (r *roster) checkPort(ctx context.Context) error {
	servers, err := r.list(ctx)
	self := r.self.Address
	for _, other := range servers {
		if at := other.Address; other.Live && at.Port() != self.Port() && at.Addr() != self.Addr() && !at.Addr().IsLoopback() && !self.Addr().IsLoopback() {
			return fmt.Errorf("all servers of a cluster use one port, and %s is running; use port %d in --listen", at, at.Port())
		}
	}
	return err
}

// enter lists this server, as live if others could be.
func (r *roster) enter(ctx context.Context) error {
	data, err := json.Marshal(r.self)
	if err != nil {
		return err
	}
	writes := []clientv3.Op{clientv3.OpPut(knownPrefix+r.self.Address.String(), string(data))}
	if r.store.Shared() {
		lease, err := r.store.Etcd().Grant(ctx, presenceSeconds)
		if err != nil {
			return err
		}
		r.lease, writes = lease.ID, append(writes, clientv3.OpPut(livePrefix+r.self.Address.String(), "", clientv3.WithLease(lease.ID)))
	}
	if _, err = r.store.Etcd().Txn(ctx).Then(writes...).Commit(); err != nil {
		r.lease = clientv3.NoLease // it carries no key
	}
	return err
}

// stay keeps this server live until ctx ends, and then takes it off the list at once.
func (r *roster) stay(ctx context.Context) {
	if !r.store.Shared() {
		return
	}
	briefly := func(ctx context.Context, try func(context.Context) error) error {
		ctx, cancel := context.WithTimeout(ctx, presenceRenewal)
		defer cancel()
		return try(ctx)
	}
	renew := func(ctx context.Context) error { _, err := r.store.Etcd().KeepAliveOnce(ctx, r.lease); return err }
	revoke := func(ctx context.Context) error { _, err := r.store.Etcd().Revoke(ctx, r.lease); return err }
	for {
		select {
		case <-ctx.Done():
			_ = briefly(context.WithoutCancel(ctx), revoke) // otherwise it runs out
			return
		case <-time.After(presenceRenewal):
		}
		if briefly(ctx, renew) != nil && briefly(ctx, r.enter) == nil {
			klog.FromContext(ctx).Info("This server is listed as live again")
		}
	}
}
