package server

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/coracle/coracle/internal/api/store"
	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/enrol"
	"github.com/coracle/coracle/internal/network/addressing"
	"github.com/coracle/coracle/internal/pki"
	"github.com/coracle/coracle/internal/stateformat"
	"github.com/coracle/coracle/internal/timescale"
)

const (
	charterKey = "/coracle/cluster"
	// format is the version of everything in etcd.
	format = 1
)

// charter is what all servers of a cluster must agree on. The first writes it to
// etcd. That trusts etcd with nothing new: whoever can write there can grant any role.
type charter struct {
	Format    int             `json:"format"`
	Secrets   *pki.Secrets    `json:"secrets"`
	Network   addressing.Plan `json:"network"`
	TimeScale timescale.Scale `json:"timeScale,omitempty"`
}

func (c *charter) authority() string { return enrol.Digest(string(c.Secrets.Cluster.Cert.Raw)) }

// readCharter gives nil if there is none.
func readCharter(ctx context.Context, from *store.Store) (*charter, error) {
	found, err := from.Etcd().Get(ctx, charterKey)
	if err != nil {
		return nil, fmt.Errorf("read %s from etcd: %w", charterKey, err)
	}
	if len(found.Kvs) == 0 {
		return nil, nil
	}
	var version struct{ Format int }
	if json.Unmarshal(found.Kvs[0].Value, &version) == nil && version.Format > format {
		return nil, stateformat.Newer("the cluster in etcd", version.Format, format)
	}
	var c charter
	if err = json.Unmarshal(found.Kvs[0].Value, &c); err == nil && (c.Format < 1 || c.Secrets == nil) {
		err = errors.New("it does not describe a cluster")
	}
	if err = cmp.Or(err, c.Network.ValidateJoined()); err != nil {
		return nil, fmt.Errorf("%s in etcd is damaged: %w; restore a backup", charterKey, err)
	}
	return &c, nil
}

// found writes a new cluster's charter. If another server is quicker, it returns that one's.
func found(ctx context.Context, in *store.Store, o Options) (_ *charter, first bool, err error) {
	usual := addressing.Default()
	c := &charter{Format: format, TimeScale: cmp.Or(o.TimeScale, 1), Network: addressing.Plan{Pods: cmp.Or(o.Pods, usual.Pods), Services: cmp.Or(o.Services, usual.Services)}}
	if err := errors.Join(c.Network.ValidateJoined(), c.admit(o)); err != nil {
		return nil, false, err
	}
	if c.Secrets, err = pki.NewSecrets(); err != nil {
		return nil, false, err
	}
	data, err := json.Marshal(c)
	if err != nil {
		return nil, false, err
	}
	// Objects without a charter are not Coracle's, since a server writes none before there is one.
	used, err := in.HoldsObjects(ctx)
	if err == nil && !used {
		var written *clientv3.TxnResponse
		written, err = in.Etcd().Txn(ctx).If(clientv3.Compare(clientv3.CreateRevision(charterKey), "=", 0)).Then(clientv3.OpPut(charterKey, string(data))).Commit()
		first = err == nil && written.Succeeded
	}
	if err != nil {
		return nil, false, fmt.Errorf("write %s to etcd: %w", charterKey, err)
	}
	if c, err = readCharter(ctx, in); err == nil && c == nil {
		err = errors.New("this etcd holds the objects of a Kubernetes cluster that no `coracle server` made; give Coracle an etcd of its own")
	}
	return c, first, err
}

// admit refuses flags that contradict the cluster.
func (c *charter) admit(o Options) error {
	differs := func(flag string, given, fixed any) error {
		return fmt.Errorf("%s %v differs from this cluster's %v, which its first server fixed; leave the flag out", flag, given, fixed)
	}
	switch {
	case o.Pods.IsValid() && o.Pods != c.Network.Pods:
		return differs("--pod-cidr", o.Pods, c.Network.Pods)
	case o.Services.IsValid() && o.Services != c.Network.Services:
		return differs("--service-cidr", o.Services, c.Network.Services)
	case o.TimeScale != 0 && o.TimeScale != c.TimeScale:
		return differs("--time-scale", o.TimeScale, c.TimeScale)
	case c.Network.Contains(o.Advertise):
		return fmt.Errorf("this server's address %s lies in the pod range %s or the Service range %s; a new cluster can take others with --pod-cidr and --service-cidr",
			o.Advertise, c.Network.Pods, c.Network.Services)
	}
	return nil
}

// description is what a server leaves on its own disk.
func (c *charter) description(dir spec.Dir, listen netip.AddrPort, server spec.Server) *spec.Cluster {
	server.Authority = c.authority()
	return &spec.Cluster{Format: spec.Format, Name: dir.Name(), API: listen, FixedAPI: true, Network: c.Network, TimeScale: c.TimeScale, Server: &server}
}
