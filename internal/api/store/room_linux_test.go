package store

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"go.etcd.io/etcd/client/v3/kubernetes"

	"github.com/coracle/coracle/internal/testenv"
)

// If etcd finds no room for a write that was let through, it ends the test's process.
func TestUpdatesOnAFullDiskAreRefusedBeforeEtcdFails(t *testing.T) {
	testenv.NeedRoot(t)
	const disk = 64 << 20
	for _, logged := range []int{0, 3 << 20, 4000 << 10, 7 << 20} { // a segment of the log ends at each 4 MiB
		for _, size := range []int{20 << 10, 200 << 10, 900 << 10} {
			t.Run(fmt.Sprintf("of %d bytes after %d", size, logged), func(t *testing.T) {
				dir := t.TempDir()
				succeed(t, syscall.Mount("tmpfs", dir, "tmpfs", 0, fmt.Sprint("size=", disk)))
				defer func() { succeed(t, syscall.Unmount(dir, syscall.MNT_DETACH)) }()
				s, err := OpenEmbedded(t.Context(), filepath.Join(dir, "etcd"))
				succeed(t, err)
				defer s.Close()
				var revision int64
				put := func(bytes int) error {
					response, err := s.client.Kubernetes.OptimisticPut(t.Context(), "/it", make([]byte, bytes), revision, kubernetes.PutOptions{})
					if err == nil {
						revision = response.Revision
					}
					return err
				}
				for range 1 + logged/(32<<10) {
					succeed(t, put(32<<10))
				}
				s.client.Kubernetes.(*roomKeeper).database.ForceCommit()
				succeed(t, put(1))

				// The second filler takes the ballast's room.
				for _, name := range []string{"filler", "another"} {
					if err := os.WriteFile(filepath.Join(dir, name), make([]byte, disk), 0o600); !errors.Is(err, syscall.ENOSPC) {
						t.Fatalf("filling the disk ended with %v", err)
					}
					succeed(t, put(1))
				}
				taken := 0
				for err = put(size); err == nil && taken < disk; err = put(size) {
					taken += size
				}
				if taken == 0 || err == nil || !strings.Contains(err.Error(), "make room") {
					t.Fatalf("after %d bytes of updates: %v", taken, err)
				}
				succeed(t, os.Remove(filepath.Join(dir, "filler")))
				succeed(t, put(size))
			})
		}
	}
}
