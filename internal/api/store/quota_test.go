package store

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/client/v3/kubernetes"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
)

// Filling 8 GiB would take too long, so the test raises the alarm as etcd would.
func TestAStoreThatReachedItsLimitSaysSoAndWorksAfterARestart(t *testing.T) {
	ctx, dir := t.Context(), filepath.Join(t.TempDir(), "etcd")
	shrinkLog()
	server, err := openMember(ctx, dir)
	succeed(t, err)
	client, value := &kubernetes.Client{Client: v3client.New(server)}, strings.Repeat("v", 200<<10)
	for range 50 {
		_, err := client.Put(ctx, "/hot", value)
		succeed(t, err)
	}
	_, err = server.Alarm(ctx, &etcdserverpb.AlarmRequest{
		Action: etcdserverpb.AlarmRequest_ACTIVATE, MemberID: uint64(server.MemberID()), Alarm: etcdserverpb.AlarmType_NOSPACE,
	})
	succeed(t, err)
	keeper := &roomKeeper{Interface: client, dir: dir, database: server.Backend()}
	if _, err := keeper.OptimisticPut(ctx, "/new", nil, 0, kubernetes.PutOptions{}); err == nil || err.Error() != errOverQuota.Error() {
		t.Errorf("got %v, want the limit and the remedy", err)
	}
	server.HardStop()

	s, err := OpenEmbedded(ctx, dir)
	succeed(t, err)
	defer s.Close()
	_, err = s.client.Kubernetes.OptimisticPut(ctx, "/new", nil, 0, kubernetes.PutOptions{})
	succeed(t, err)
	if kept, err := s.client.Kubernetes.Get(ctx, "/hot", kubernetes.GetOptions{}); err != nil || string(kept.KV.GetValue()) != value {
		t.Errorf("the latest value is lost (%v)", err)
	}
	info, err := os.Stat(databaseFile(dir))
	succeed(t, err)
	if info.Size() > 25*int64(len(value)) {
		t.Errorf("the database still has %d bytes", info.Size())
	}
}
