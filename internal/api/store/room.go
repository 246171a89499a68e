package store

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"sync"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"go.etcd.io/etcd/client/v3/kubernetes"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/internal/diskroom"
)

const (
	// headroom is kept allocated past the end of the database, for writes that etcd has acknowledged and not yet committed there.
	headroom = 4 << 20
	// ballast is given up when the disk is quite full, for the small files that etcd and a restart write.
	ballast = 2 << 20
)

// roomKeeper stands between the API and an embedded etcd, which ends its
// process if a write to disk fails. On a full disk it refuses new objects, and
// lets updates and deletions use what it set aside: nodes stay Ready, and the
// pod that filled the disk can be deleted.
type roomKeeper struct {
	kubernetes.Interface
	dir string
	// size is how much of the database's file is in use.
	size func() int64

	mu        sync.Mutex
	allocated int64
	ballasted bool
}

func (k *roomKeeper) OptimisticPut(ctx context.Context, key string, value []byte, expected int64, opts kubernetes.PutOptions) (kubernetes.PutResponse, error) {
	if err := k.admit(expected == 0); err != nil {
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

func (k *roomKeeper) admit(creation bool) error {
	free, size := diskroom.Free(k.dir), k.size()
	k.mu.Lock()
	defer k.mu.Unlock()
	k.trim(free)
	if size+headroom*3/4 > k.allocated && diskroom.SetAside(databaseFile(k.dir), size+headroom) == nil {
		k.allocated = size + headroom
	}
	if free < diskroom.Low && (creation || size+headroom/2 > k.allocated) {
		return diskroom.FullError{Path: k.dir, Free: free}
	}
	return nil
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
