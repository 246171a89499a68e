package store

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/storage/mvcc"

	"github.com/coracle/coracle/internal/diskroom"
)

// quotaBytes bounds the embedded database, old revisions included.
const quotaBytes = 8 << 30

var errOverQuota = fmt.Errorf("the object store has reached its limit of %d GiB, old revisions included; "+
	"delete whatever writes so much, then stop the cluster or its server and start it again, which drops those revisions", quotaBytes>>30)

// liftQuotaAlarm does what an etcd's administrator would, since none can reach the embedded one.
// The alarm outlives a restart, and refuses every write, the compactor's too.
func liftQuotaAlarm(ctx context.Context, server *etcdserver.EtcdServer, dir string) error {
	if !slices.ContainsFunc(server.Alarms(), func(a *etcdserverpb.AlarmMember) bool { return a.GetAlarm() == etcdserverpb.AlarmType_NOSPACE }) {
		return nil
	}
	_, err := server.Compact(ctx, &etcdserverpb.CompactionRequest{Revision: server.KV().Rev(), Physical: true})
	if err != nil && !errors.Is(err, mvcc.ErrCompacted) {
		return fmt.Errorf("drop its old revisions: %w", err)
	}
	if need, free := server.Backend().SizeInUse()+diskroom.Low, diskroom.Free(dir); free < need {
		return fmt.Errorf("it has reached its limit, and shrinking it takes %d MiB of disk where %d MiB are free; make room there", need>>20, free>>20)
	}
	if err := server.Defragment(); err != nil {
		return fmt.Errorf("shrink its database: %w", err)
	}
	_, err = server.Alarm(ctx, &etcdserverpb.AlarmRequest{
		Action: etcdserverpb.AlarmRequest_DEACTIVATE, MemberID: uint64(server.MemberID()), Alarm: etcdserverpb.AlarmType_NOSPACE,
	})
	return err
}
