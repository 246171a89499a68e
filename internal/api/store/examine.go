package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/schema"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.etcd.io/etcd/server/v3/storage/wal/walpb"
	"google.golang.org/protobuf/encoding/protowire"
)

func databaseFile(dir string) string { return datadir.ToBackendFileName(dir) }

// examine reads a store's files before etcd does. Given damaged ones etcd may
// crash, wait for ever, or start afresh and say nothing. used says that the
// store has been opened before.
func examine(dir string, used bool) error {
	// The database goes first, since its lock waits for an earlier etcd to end.
	applied, databaseErr := examineDatabase(databaseFile(dir))
	logged, logErr := examineLog(datadir.ToWALDir(dir))
	absent := func(err error) bool { return err == nil || errors.Is(err, fs.ErrNotExist) }
	switch {
	case !used && applied == 0 && logged == 0 && absent(databaseErr) && absent(logErr):
		return os.RemoveAll(datadir.ToMemberDir(dir)) // whatever an interrupted first start left
	case databaseErr != nil:
		return fmt.Errorf("its database: %w", databaseErr)
	case logErr != nil:
		return fmt.Errorf("its write-ahead log: %w", logErr)
	case logged == 0 || logged < applied:
		return fmt.Errorf("its write-ahead log ends at entry %d, and its database has reached %d", logged, applied)
	}
	return nil
}

// examineDatabase walks every page in use, and returns the last log entry that was applied.
func examineDatabase(path string) (applied uint64, err error) {
	info, err := os.Stat(path)
	if err != nil {
		return 0, err
	} else if info.Size() == 0 {
		return 0, fmt.Errorf("%s is empty: %w", path, fs.ErrNotExist)
	}
	// bbolt maps the file, and trusts the offsets in it.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer recoverInto(&err)
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{ReadOnly: true, Timeout: 30 * time.Second})
	if err != nil {
		return 0, err
	}
	defer db.Close()
	err = db.View(func(tx *bbolt.Tx) error {
		if tx.Size() > info.Size() {
			return fmt.Errorf("%s is cut short, at %d of %d bytes", path, info.Size(), tx.Size())
		}
		if meta := tx.Bucket(schema.Meta.Name()); meta != nil && meta.Get(schema.MetaConsistentIndexKeyName) != nil {
			applied = binary.BigEndian.Uint64(meta.Get(schema.MetaConsistentIndexKeyName))
		}
		return tx.ForEach(examineBucket)
	})
	return applied, err
}

func examineBucket(name []byte, bucket *bbolt.Bucket) error {
	var previous []byte
	revisions := bytes.Equal(name, schema.Key.Name())
	return bucket.ForEach(func(key, value []byte) error {
		if bytes.Compare(previous, key) >= 0 || revisions && !isMessage(value) {
			return fmt.Errorf("bucket %q has a bad record after key %x", name, previous)
		}
		previous = key
		return nil
	})
}

func isMessage(data []byte) bool {
	for len(data) > 0 {
		_, _, size := protowire.ConsumeField(data)
		if size < 0 {
			return false
		}
		data = data[size:]
	}
	return true
}

// examineLog returns the index of the last whole entry. It reads only the
// newest segment, since etcd reports what is wrong with the others.
func examineLog(dir string) (last uint64, err error) {
	defer recoverInto(&err)
	entries, err := os.ReadDir(dir)
	if err != nil {
		return 0, err
	}
	entries = slices.DeleteFunc(entries, func(entry fs.DirEntry) bool { return !strings.HasSuffix(entry.Name(), ".wal") })
	if len(entries) == 0 {
		return 0, fmt.Errorf("%s holds no segment: %w", dir, fs.ErrNotExist)
	}
	name := entries[len(entries)-1].Name()
	var sequence, first uint64
	if _, err := fmt.Sscanf(name, "%016x-%016x.wal", &sequence, &first); err != nil {
		return 0, fmt.Errorf("%s is not a segment's name", name)
	}
	file, err := os.Open(filepath.Join(dir, name))
	if err != nil {
		return 0, err
	}
	defer file.Close()
	last = max(first, 1) - 1
	decoder := wal.NewDecoder(fileutil.NewFileReader(file))
	for record := new(walpb.Record); ; {
		switch err := decoder.Decode(record); {
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF): // a torn last record was never acknowledged
			return last, nil
		case err != nil:
			return last, err
		case record.GetType() == wal.CrcType:
			decoder.UpdateCRC(record.GetCrc())
		case record.GetType() == wal.EntryType:
			last = wal.MustUnmarshalEntry(record.Data).GetIndex()
		}
	}
}

func recoverInto(err *error) {
	switch cause := recover().(type) {
	case nil:
	case error:
		*err = cause
	default:
		*err = fmt.Errorf("%v", cause)
	}
}

// asDamage gives the remedy for an error from reading a store's files, unless the machine is to blame.
func asDamage(err error) error {
	var errno syscall.Errno
	switch {
	case errors.Is(err, bolterrors.ErrTimeout):
		return errors.New("another process has it open")
	case errors.As(err, &errno) && !errors.Is(errno, fs.ErrNotExist) && errno != syscall.ENOTDIR:
		return err
	}
	return fmt.Errorf("it is damaged: %w; nothing was reset. Restore it from a backup, or delete the cluster to start afresh", err)
}
