package store

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/coracle/coracle/internal/testenv"
)

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// usedStore has enough writes for a snapshot and three segments of log, and returns the directory above it.
func usedStore(t *testing.T) string {
	root := t.TempDir()
	s, err := OpenEmbedded(t.Context(), filepath.Join(root, "etcd"))
	succeed(t, err)
	defer s.Close()
	var writers sync.WaitGroup
	for writer := range 30 {
		writers.Go(func() {
			for range 50 {
				if _, err := s.client.Put(t.Context(), fmt.Sprint("/k/", writer), strings.Repeat("v", 6000)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	writers.Wait()
	return root
}

func TestAUsedStore(t *testing.T) {
	original := usedStore(t)
	copied := func(t *testing.T) string {
		root := t.TempDir()
		succeed(t, os.CopyFS(root, os.DirFS(original)))
		return filepath.Join(root, "etcd")
	}
	overwrite := func(at int64, with byte, length int) func(string) error {
		return func(path string) error {
			file, err := os.OpenFile(path, os.O_WRONLY, 0)
			if err != nil {
				return err
			}
			_, err = file.WriteAt(bytes.Repeat([]byte{with}, length), at)
			return errors.Join(err, file.Close())
		}
	}
	cut := func(size int64) func(string) error { return func(path string) error { return os.Truncate(path, size) } }
	const database, middle, newest = "member/snap/db", "member/wal/*1-*.wal", "member/wal/*2-*.wal"
	for name, damage := range map[string]struct {
		pattern string
		do      func(path string) error
	}{
		"directory lost":       {".", os.RemoveAll},
		"database lost":        {database, os.Remove},
		"database empty":       {database, cut(0)},
		"database cut":         {database, cut(100_000)},
		"database headless":    {database, overwrite(0, 0, 8192)},
		"database zeroed":      {database, overwrite(8192, 0, 1<<20)},
		"database overwritten": {database, overwrite(8192, 0xa5, 1<<20)},
		"log lost":             {"member/wal", os.RemoveAll},
		"newest segment lost":  {newest, os.Remove},
		"newest segment empty": {newest, cut(0)},
		"newest segment cut":   {newest, cut(10_000)},
		"newest segment bad":   {newest, overwrite(10_000, 0xa5, 10)},
		"older segment lost":   {middle, os.Remove},
		"older segment bad":    {middle, overwrite(10_000, 0xa5, 10)},
	} {
		t.Run("is refused with its "+name, func(t *testing.T) {
			dir := copied(t)
			paths, err := filepath.Glob(filepath.Join(dir, damage.pattern))
			if err != nil || len(paths) != 1 {
				t.Fatalf("%s matches %v (%v)", damage.pattern, paths, err)
			}
			succeed(t, damage.do(paths[0]))
			s, err := OpenEmbedded(t.Context(), dir)
			if err == nil {
				s.Close()
			}
			if err == nil || !strings.Contains(err.Error(), "it is damaged") || !strings.Contains(err.Error(), "backup") {
				t.Errorf("got %v, want the damage and the remedy", err)
			}
		})
	}
	t.Run("is compacted as it opens", func(t *testing.T) {
		s, err := OpenEmbedded(t.Context(), copied(t))
		succeed(t, err)
		defer s.Close()
		testenv.Eventually(t, "early revisions are gone", func() error {
			if _, err := s.client.KV.Get(t.Context(), "/k/0", clientv3.WithRev(100)); !errors.Is(err, rpctypes.ErrCompacted) {
				return fmt.Errorf("reading one gives %v", err)
			}
			return nil
		})
		_, err = s.client.KV.Get(t.Context(), "/k/0", clientv3.WithRev(600))
		succeed(t, err)
	})
}

func TestAFirstStartThatWasInterruptedIsNoDamage(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "etcd")
	succeed(t, os.MkdirAll(filepath.Dir(databaseFile(dir)), 0o700))
	succeed(t, os.WriteFile(databaseFile(dir), nil, 0o600))
	s, err := OpenEmbedded(t.Context(), dir)
	succeed(t, err)
	s.Close()
}
