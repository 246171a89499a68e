// Package etcdtest gives tests a real etcd, in a process of its own. It is built
// from the module that Coracle embeds, since Debian's and conda-forge's are too old.
package etcdtest

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/coracle/coracle/internal/pki"
)

// build has the go command keep the program in its cache, and say where.
var build = sync.OnceValues(func() ([]byte, error) { return exec.Command("go", "tool", "-n", "go.etcd.io/etcd/server/v3").Output() })

// Program is the path of etcd: $CORACLE_ETCD, or one that it builds.
func Program(t testing.TB) string {
	t.Helper()
	if path := os.Getenv("CORACLE_ETCD"); path != "" {
		return path
	}
	path, err := build()
	if exit, failed := err.(*exec.ExitError); failed {
		t.Fatalf("build etcd: %v\n%s", err, exit.Stderr)
	} else if err != nil {
		t.Fatalf("build etcd: %v", err)
	}
	return strings.TrimSpace(string(path))
}

// Files are an authority, and one certificate that is good for members and their clients.
type Files struct{ CA, Cert, Key string }

// NewFiles certifies members at hosts.
func NewFiles(t testing.TB, hosts ...string) Files {
	t.Helper()
	authority, err := pki.NewAuthority("etcd")
	if err != nil {
		t.Fatal(err)
	}
	pair, err := authority.Issue(pki.Identity{User: "etcd", Hosts: hosts})
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	write := func(name string, data []byte) string {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	return Files{write("ca.pem", authority.PEM.Cert), write("cert.pem", pair.Cert), write("key.pem", pair.Key)}
}

// Args are the flags of a member that asks clients and peers for their certificates.
func Args(files Files, name, dataDir, clientURL, peerURL, initialCluster string) []string {
	return []string{
		"--name", name, "--data-dir", dataDir, "--initial-cluster", initialCluster, "--log-level", "warn",
		"--listen-client-urls", clientURL, "--advertise-client-urls", clientURL,
		"--listen-peer-urls", peerURL, "--initial-advertise-peer-urls", peerURL,
		"--client-cert-auth", "--trusted-ca-file", files.CA, "--cert-file", files.Cert, "--key-file", files.Key,
		"--peer-client-cert-auth", "--peer-trusted-ca-file", files.CA, "--peer-cert-file", files.Cert, "--peer-key-file", files.Key,
	}
}
