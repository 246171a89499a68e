package api

import (
	"io"
	"net/http"

	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/klog/v2"

	"github.com/coracle/coracle/internal/api/authz"
	"github.com/coracle/coracle/internal/api/store"
)

// BackupPath is where a server for real machines serves Backup.
const BackupPath = "/coracle/backup"

// Backup streams a snapshot of etcd. That holds the cluster's keys, which no role can give access to.
func Backup(of *store.Store) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if who, _ := request.UserFrom(r.Context()); !authz.Privileged(who) {
			http.Error(w, "a backup holds the cluster's keys, so only members of system:masters may take one", http.StatusForbidden)
			return
		}
		snapshot, err := of.Etcd().SnapshotWithVersion(r.Context())
		if err != nil {
			http.Error(w, "take a snapshot of etcd: "+err.Error(), http.StatusServiceUnavailable)
			return
		}
		defer snapshot.Snapshot.Close()
		w.Header().Set("Content-Type", "application/octet-stream")
		if _, err := io.Copy(w, snapshot.Snapshot); err != nil {
			klog.FromContext(r.Context()).Error(err, "A backup was cut short") // the client sees it by the checksum
		}
	})
}
