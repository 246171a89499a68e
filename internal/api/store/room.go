package store

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"go.etcd.io/etcd/client/v3/kubernetes"
	"go.etcd.io/etcd/server/v3/storage/backend"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/wal"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/internal/diskroom"
)

const (
	// headroom is kept allocated past the end of the database, for writes that etcd has acknowledged and not yet committed there.
	headroom = 4 << 20
	// ballast is given up when the disk is quite full, for the small files that etcd and a restart write.
	ballast = 2 << 20
	// allowance is how many bytes of updates a full disk takes. It is less than a segment of the log, of which etcd keeps one spare.
	allowance = 2 << 20
	// overrun is kept allocated past the end of a segment, since etcd ends one only after the write that fills it.
	overrun = allowance + 64<<10
)

// roomKeeper stands between the API and an embedded etcd, which ends its
// process if a write to disk fails. On a full disk it refuses new objects, and
// lets updates and deletions use what it set aside: nodes stay Ready, and the
// pod that filled the disk can be deleted.
type roomKeeper struct {
	kubernetes.Interface
	dir      string
	database backend.Backend

	mu        sync.Mutex
	allocated int64
	ballasted bool
	// spent is the part of the allowance that has gone since the disk last had room.
	spent int
	// untilLogCheck is how many bytes may be written before the next look for new segments.
	untilLogCheck int
}

func (k *roomKeeper) OptimisticPut(ctx context.Context, key string, value []byte, expected int64, opts kubernetes.PutOptions) (kubernetes.PutResponse, error) {
	if err := k.admit(expected == 0, len(key)+len(value)); err != nil {
		return kubernetes.PutResponse{}, insufficientStorage(err)
	}
	response, err := k.Interface.OptimisticPut(ctx, key, value, expected, opts)
	if errors.Is(err, rpctypes.ErrNoSpace) {
		err = insufficientStorage(errOverQuota)
	}
	return response, err
}

func insufficientStorage(cause error) error {
	return &apierrors.StatusError{ErrStatus: metav1.Status{
		Status: metav1.StatusFailure, Code: http.StatusInsufficientStorage, Reason: "InsufficientStorage", Message: cause.Error(),
	}}
}

func (k *roomKeeper) admit(creation bool, bytes int) error {
	free := diskroom.Free(k.dir)
	full := free < diskroom.Low
	if full && !creation {
		k.database.ForceCommit() // or its size would leave out the last second's writes
	}
	size := k.database.Size()
	k.mu.Lock()
	defer k.mu.Unlock()
	k.trim(free)
	if size+headroom*3/4 > k.allocated && diskroom.SetAside(databaseFile(k.dir), size+headroom) == nil {
		k.allocated = size + headroom
	}
	if k.untilLogCheck -= bytes; k.untilLogCheck < 0 {
		k.untilLogCheck = int(wal.SegmentSizeBytes / 4)
		k.extendLog()
	}
	switch {
	case !full:
		k.spent = 0
	case creation || size+headroom/2 > k.allocated || k.spent+bytes > allowance:
		return diskroom.FullError{Path: k.dir, Free: free}
	default:
		k.spent += bytes
	}
	return nil
}

// extendLog sets the overrun aside for the newest segment and the spare one, as far as there is room.
func (k *roomKeeper) extendLog() {
	dir := datadir.ToWALDir(k.dir)
	entries, _ := os.ReadDir(dir) // sorted, and so oldest first
	newest := true
	for _, entry := range slices.Backward(entries) {
		segment := filepath.Ext(entry.Name()) == ".wal"
		if segment && newest || filepath.Ext(entry.Name()) == ".tmp" {
			_ = diskroom.SetAside(filepath.Join(dir, entry.Name()), wal.SegmentSizeBytes+overrun)
		}
		newest = newest && !segment
	}
}

// trim takes the ballast on or drops it.
func (k *roomKeeper) trim(free int64) {
	switch {
	case !k.ballasted && free > diskroom.Low+ballast:
		k.ballasted = diskroom.SetAside(ballastFile(k.dir), ballast) == nil
	case free < ballast/2:
		k.ballasted = false
		_ = os.Remove(ballastFile(k.dir)) // it may be gone already
	}
}

func ballastFile(dir string) string { return filepath.Join(dir, "ballast") }
