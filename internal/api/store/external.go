package store

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/status"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/klog/v2"
)

// Remote is an etcd cluster in other processes.
type Remote struct {
	Endpoints []string
	// TLS is nil for plain HTTP.
	TLS *tls.Config
	// Patience is how long to wait for a cluster that may still be starting.
	Patience time.Duration
}

// OpenExternal connects to an etcd cluster that other servers may share.
func OpenExternal(ctx context.Context, remote Remote) (*Store, error) {
	// The usual back-off grows to two minutes, for which a member that is back would stay unused.
	reconnect := grpc.ConnectParams{Backoff: backoff.DefaultConfig, MinConnectTimeout: 10 * time.Second}
	reconnect.Backoff.BaseDelay, reconnect.Backoff.MaxDelay = 100*time.Millisecond, 2*time.Second
	client, err := clientv3.New(clientv3.Config{
		Endpoints: remote.Endpoints, TLS: remote.TLS, Logger: zap.NewNop(),
		DialKeepAliveTime: 10 * time.Second, DialKeepAliveTimeout: 5 * time.Second,
		DialOptions: []grpc.DialOption{grpc.WithConnectParams(reconnect), grpc.WithNoProxy()},
	})
	if err != nil {
		return nil, fmt.Errorf("connect to etcd: %w", err)
	}
	if err := awaitCluster(ctx, client, remote.Patience); err != nil {
		_ = client.Close() // the cause is at hand
		return nil, err
	}
	declareFeatures(ctx)
	var watching sync.WaitGroup
	s := newStore(client, nil, watching.Wait)
	s.client.Kubernetes = &guardedWrites{Interface: s.client.Kubernetes, etcd: client, turn: make(chan struct{}, 1)}
	s.link = newLink()
	logger := klog.FromContext(ctx).WithValues("endpoints", strings.Join(remote.Endpoints, ","))
	watching.Go(func() { s.link.follow(klog.NewContext(client.Ctx(), logger), s.Check) })
	return s, nil
}

// Shared says whether other servers may write to the store.
func (s *Store) Shared() bool { return s.link != nil }

// Etcd is for records that are no API objects. Their keys must not start with /registry.
func (s *Store) Etcd() *clientv3.Client { return s.client.Client }

// HoldsObjects says whether any API server has written to the store.
func (s *Store) HoldsObjects(ctx context.Context) (bool, error) {
	found, err := s.client.KV.Get(ctx, keyPrefix+"/", clientv3.WithPrefix(), clientv3.WithKeysOnly(), clientv3.WithLimit(1))
	return err == nil && len(found.Kvs) > 0, err
}

// member is one endpoint's answer.
type member struct {
	endpoint string
	status   *pb.StatusResponse
	err      error
}

func awaitCluster(ctx context.Context, client *clientv3.Client, patience time.Duration) error {
	for deadline := time.Now().Add(patience); ; {
		members := make([]member, len(client.Endpoints()))
		var asking sync.WaitGroup
		for i, endpoint := range client.Endpoints() {
			asking.Go(func() { members[i] = askMember(ctx, client, endpoint) })
		}
		asking.Wait()
		mayPass, err := judge(members)
		if err == nil {
			for _, m := range members {
				if m.err != nil {
					klog.FromContext(ctx).Error(m.err, "Going on without a member of etcd", "endpoint", m.endpoint)
				}
			}
		}
		if err == nil || !mayPass || time.Now().After(deadline) {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(250 * time.Millisecond):
		}
	}
}

// askMember goes past the client's own call, which waits for a connection and so hides why there is none.
func askMember(ctx context.Context, client *clientv3.Client, endpoint string) member {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	conn, err := client.Dial(endpoint)
	if err != nil {
		return member{endpoint: endpoint, err: err}
	}
	defer conn.Close()
	answer, err := pb.NewMaintenanceClient(conn).Status(ctx, &pb.StatusRequest{})
	if err != nil {
		cause := status.Convert(err).Message()
		if _, inner, found := strings.Cut(cause, "desc = "); found {
			cause = strings.TrimPrefix(strings.TrimPrefix(strings.Trim(inner, `"`), "transport: "), "Error while dialing: ")
		}
		err = errors.New(cause)
	}
	return member{endpoint, answer, err}
}

// judge says why members cannot hold a cluster, and whether waiting may change that.
func judge(members []member) (mayPass bool, err error) {
	var first *member
	var report strings.Builder
	led, untrusted := false, 0
	for i, m := range members {
		if m.err != nil {
			fmt.Fprintf(&report, "\n  %s: %v", m.endpoint, m.err)
			if text := m.err.Error(); strings.Contains(text, "x509: ") || strings.Contains(text, "tls: ") {
				untrusted++
			}
			continue
		}
		fmt.Fprintf(&report, "\n  %s: answers, but has no leader", m.endpoint)
		if first == nil {
			first = &members[i]
		}
		if !reportsProgress(m.status.Version) {
			return false, fmt.Errorf("etcd at %s is version %s, whose watches can miss changes; use 3.5.13 or newer", m.endpoint, m.status.Version)
		}
		if m.status.Header.GetClusterId() != first.status.Header.GetClusterId() {
			return false, fmt.Errorf("%s and %s are members of different etcd clusters; list those of one in --etcd-endpoints", first.endpoint, m.endpoint)
		}
		led = led || m.status.Leader != 0
	}
	switch {
	case led:
		return false, nil
	case first != nil:
		return true, fmt.Errorf("etcd has no quorum; start more than half of its members:%s", &report)
	case untrusted > 0:
		return untrusted < len(members), fmt.Errorf("etcd is unreachable because TLS fails; check --etcd-cafile, --etcd-certfile and --etcd-keyfile:%s", &report)
	}
	return true, fmt.Errorf("etcd is unreachable; check that it runs, and --etcd-endpoints and the TLS files:%s", &report)
}

// reportsProgress has the API server library's rule for the versions that its watch cache can rely on.
func reportsProgress(text string) bool {
	v, err := version.ParseSemantic(text)
	return err == nil && (v.AtLeast(version.MustParse("3.5.13")) || v.AtLeast(version.MustParse("3.4.31")) && v.LessThan(version.MustParse("3.5.0")))
}
