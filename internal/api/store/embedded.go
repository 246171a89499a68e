package store

import (
	"context"
	"errors"
	"expvar"
	"fmt"
	"log"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/version"
	"go.etcd.io/etcd/client/pkg/v3/types"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/config"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"go.etcd.io/etcd/server/v3/features"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/feature"

	"github.com/coracle/coracle/internal/diskroom"
)

// maxObjectBytes is etcd's usual limit.
const maxObjectBytes = 1536 << 10

// shrinkLog spares each start the allocation of two 64 MB log segments.
var shrinkLog = sync.OnceFunc(func() { wal.SegmentSizeBytes = 4 << 20 })

// OpenEmbedded starts a one-member etcd in this process, on the data in dir.
// It listens on no socket, and every write is on disk before it is acknowledged.
func OpenEmbedded(ctx context.Context, dir string) (*Store, error) {
	shrinkLog()
	server, err := openMember(ctx, dir)
	if err != nil {
		return nil, fmt.Errorf("open the object store in %s: %w", dir, err)
	}
	declareFeatures(ctx)
	client := v3client.New(server)
	var compacting sync.WaitGroup
	compacting.Go(func() { dropOldHistory(client, server.KV().Rev()) })
	s := newStore(client, server.StopNotify(), func() {
		compacting.Wait()
		server.HardStop()
	})
	s.client.Kubernetes = &roomKeeper{Interface: s.client.Kubernetes, dir: dir, database: server.Backend()}
	return s, nil
}

func openMember(ctx context.Context, dir string) (*etcdserver.EtcdServer, error) {
	used, err := readFormat(dir)
	if err != nil {
		return nil, err
	}
	if err := examine(dir, used); err != nil {
		return nil, asDamage(err)
	}
	if diskroom.Free(dir) < ballast/2 {
		_ = os.Remove(ballastFile(dir)) // it may be gone already
	}
	server, err := startMember(ctx, dir)
	if err != nil {
		return nil, err
	}
	if err = liftQuotaAlarm(ctx, server, dir); err == nil && !used {
		err = writeFormat(dir)
	}
	if err != nil {
		server.HardStop()
		return nil, err
	}
	return server, nil
}

func embeddedConfig(dir string) config.ServerConfig {
	const name = "default"
	// A member must have an address, though nothing listens there.
	peers := types.URLs{{Scheme: "http", Host: "localhost:2380"}}
	logger := zap.New(realErrors{zapcore.NewCore(
		zapcore.NewConsoleEncoder(zap.NewDevelopmentEncoderConfig()), zapcore.Lock(os.Stderr), zapcore.ErrorLevel)})
	return config.ServerConfig{
		Name: name, DataDir: dir, Logger: logger, NewCluster: true,
		PeerURLs: peers, InitialPeerURLsMap: types.URLsMap{name: peers}, InitialClusterToken: "etcd-cluster",
		ServerFeatureGate: features.NewDefaultServerFeatureGate(name, logger), V2Deprecation: config.V2DeprDefault,
		// A lone member has nobody to send heartbeats to, so its clock can tick slowly.
		TickMs: 1000, ElectionTicks: 60,
		// Entries since the last snapshot are replayed at each start.
		SnapshotCount: 1000, SnapshotCatchUpEntries: 100, MaxSnapFiles: 2, MaxWALFiles: 1,
		// The log makes a write durable, so the database behind it can commit at leisure.
		BackendBatchInterval: time.Second, BackendFreelistType: bbolt.FreelistMapType, QuotaBackendBytes: quotaBytes,
		MaxRequestBytes: maxObjectBytes, MaxTxnOps: 128,
		WarningApplyDuration: time.Minute, WarningUnaryRequestDuration: time.Minute,
	}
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

// starting is held while a member starts, because etcd publishes the raft
// status of only the newest member in the process.
var starting sync.Mutex

func startMember(ctx context.Context, dir string) (*etcdserver.EtcdServer, error) {
	starting.Lock()
	defer starting.Unlock()
	server, err := loadMember(dir)
	if err != nil {
		return nil, asDamage(err)
	}
	server.Start()
	if err := elect(ctx, server); err != nil {
		server.HardStop()
		return nil, err
	}
	return server, nil
}

// loadMember returns as errors what etcd would end the process for.
func loadMember(dir string) (_ *etcdserver.EtcdServer, err error) {
	hook := new(loadFailure)
	defer hook.loaded.Store(true)
	defer recoverInto(&err)
	settings := embeddedConfig(dir)
	settings.Logger = settings.Logger.WithOptions(zap.WithFatalHook(hook), zap.WithPanicHook(hook))
	// Defragmenting gives the space of deleted objects back to the disk, and needs room for a copy.
	if info, err := os.Stat(databaseFile(dir)); err == nil && diskroom.Free(dir) > info.Size()+diskroom.Low {
		settings.BootstrapDefragThresholdMegabytes = uint(max(64, info.Size()>>21))
	}
	return etcdserver.NewServer(settings)
}

// loadFailure turns etcd's last words into a panic with an error, until it has loaded.
type loadFailure struct{ loaded atomic.Bool }

func (f *loadFailure) OnWrite(entry *zapcore.CheckedEntry, fields []zapcore.Field) {
	err := errors.New(entry.Message)
	for _, field := range fields {
		if cause, ok := field.Interface.(error); ok {
			err = fmt.Errorf("%s: %w", entry.Message, cause)
		}
	}
	if f.loaded.Load() && entry.Level == zapcore.FatalLevel {
		log.Fatal("Error: the object store cannot go on: ", diskroom.Explain(err))
	}
	panic(err)
}

// elect makes the member leader without its election timeout. It waits until
// raft has replayed its log: asked sooner, raft either ignores the request, or
// looks for entries that etcd has just dropped, and panics.
func elect(ctx context.Context, server *etcdserver.EtcdServer) error {
	id := uint64(server.MemberID())
	again := time.NewTicker(time.Millisecond)
	defer again.Stop()
	for {
		status := expvar.Get("raft.status").(expvar.Func).Value().(raft.Status)
		if status.RaftState == raft.StateFollower && status.Applied >= status.GetCommit() {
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
