package store

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/version"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.etcd.io/raft/v3/raftpb"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/feature"
)

// shrinkLog spares each start the allocation of two 64 MB log segments.
var shrinkLog = sync.OnceFunc(func() { wal.SegmentSizeBytes = 4 << 20 })

// OpenEmbedded starts a one-member etcd in this process, on the data in dir.
// It listens on no socket, and every write is on disk before it is acknowledged.
func OpenEmbedded(ctx context.Context, dir string) (*Store, error) {
	shrinkLog()
	etcd, err := embed.StartEtcd(embeddedConfig(dir))
	if err != nil {
		return nil, fmt.Errorf("open the object store in %s: %w", dir, err)
	}
	if err := elect(ctx, etcd.Server); err != nil {
		etcd.Close()
		return nil, fmt.Errorf("open the object store in %s: %w", dir, err)
	}
	client := v3client.New(etcd.Server)
	declareFeatures(ctx)
	return newStore(client, etcd.Server.StopNotify(), etcd.Close), nil
}

func embeddedConfig(dir string) *embed.Config {
	config := embed.NewConfig()
	config.Dir = dir
	config.ListenPeerUrls, config.ListenClientUrls = nil, nil
	// A lone member has nobody to send heartbeats to, so its clock can tick slowly.
	config.TickMs, config.ElectionMs = 1000, 10000
	// Entries since the last snapshot are replayed at each start. More than those
	// must stay in memory: raft reads them at the election, and panics if they are gone.
	config.SnapshotCount, config.SnapshotCatchUpEntries = 800, 2000
	config.QuotaBackendBytes = 8 << 30
	config.WarningApplyDuration = time.Minute
	config.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.New(realErrors{zapcore.NewCore(
		zapcore.NewConsoleEncoder(zap.NewDevelopmentEncoderConfig()), zapcore.Lock(os.Stderr), zapcore.ErrorLevel)}))
	return config
}

// realErrors drops the error that a new member logs for being elected before
// its first commit to disk. etcd tries again a few seconds later, and succeeds.
type realErrors struct{ zapcore.Core }

func (c realErrors) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if entry.Message == "failed to update storage version" {
		return checked
	}
	return c.Core.Check(entry, checked)
}

// elect makes the member leader without its election timeout. Raft ignores the
// message until the member has applied its own configuration, so it is repeated.
func elect(ctx context.Context, server *etcdserver.EtcdServer) error {
	id := uint64(server.MemberID())
	again := time.NewTicker(2 * time.Millisecond)
	defer again.Stop()
	for {
		if server.Lead() != id {
			if err := server.Process(ctx, &raftpb.Message{Type: raftpb.MsgTimeoutNow.Enum(), From: &id, To: &id}); err != nil {
				return err
			}
		}
		select {
		case <-server.ReadyNotify():
			return nil
		case <-server.StopNotify():
			return errors.New("etcd stopped while starting")
		case <-ctx.Done():
			return ctx.Err()
		case <-again.C:
		}
	}
}

// declareFeatures turns on consistent reads from the watch cache, and streamed
// lists. The library learns that etcd supports them by asking each endpoint of
// a client for its version, and an in-process client has no endpoints.
func declareFeatures(ctx context.Context) {
	checker := feature.DefaultFeatureSupportChecker
	checker.CheckClient(context.WithoutCancel(ctx), linkedVersion{}, storage.RequestWatchProgress)
	for !checker.Supports(storage.RequestWatchProgress) && ctx.Err() == nil {
		time.Sleep(100 * time.Microsecond)
	}
}

// linkedVersion answers for the etcd that is linked into the program.
type linkedVersion struct{}

func (linkedVersion) Endpoints() []string { return []string{"embedded"} }

func (linkedVersion) Status(context.Context, string) (*clientv3.StatusResponse, error) {
	return &clientv3.StatusResponse{Version: version.Version}, nil
}
