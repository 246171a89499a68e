package store

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"io"
	"os"

	"go.etcd.io/etcd/etcdutl/v3/snapshot"
	"go.uber.org/zap"
)

// revisionJump puts a restored store ahead of every version that a client may have seen, so that all watches start afresh.
const revisionJump = 1_000_000_000

// CheckSnapshot says whether a file is all of a snapshot of etcd, which ends in the digest of the rest.
func CheckSnapshot(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	broken := errors.New("it is damaged, cut short, or no backup at all: its checksum does not match")
	if !info.Mode().IsRegular() || info.Size() <= sha256.Size || info.Size()%512 != sha256.Size {
		return broken
	}
	digest := sha256.New()
	if _, err := io.CopyN(digest, file, info.Size()-sha256.Size); err != nil {
		return err
	}
	trailer, err := io.ReadAll(file)
	if err == nil && !bytes.Equal(trailer, digest.Sum(nil)) {
		return broken
	}
	return err
}

// Restore makes dir, which must not exist, an embedded store with the contents of a snapshot.
func Restore(path, dir string) error {
	if err := CheckSnapshot(path); err != nil {
		return err
	}
	shrinkLog()
	member := embeddedConfig(dir)
	return snapshot.NewV3(zap.NewNop()).Restore(snapshot.RestoreConfig{
		SnapshotPath: path, OutputDataDir: dir, Name: member.Name, PeerURLs: member.PeerURLs.StringSlice(),
		InitialCluster: member.InitialPeerURLsMap.String(), InitialClusterToken: member.InitialClusterToken,
		RevisionBump: revisionJump, MarkCompacted: true,
	})
}
