package spec

import (
	"os"
	"strings"
	"testing"
)

func TestOnlyALocalClusterIsLostWithItsDescription(t *testing.T) {
	for want, files := range map[string][]string{
		"coracle delete --name c":          {"etcd.format", "cluster.json", "secrets.json"},
		"coracle server --name c":          {"etcd.format", "cluster.json"},
		"it is missing; a server makes it": {"etcd.format"},
	} {
		dir := Home(t.TempDir()).Cluster("c")
		if err := os.MkdirAll(string(dir), 0o700); err != nil {
			t.Fatal(err)
		}
		for _, name := range files {
			if err := os.WriteFile(dir.join(name), []byte("{"), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		if _, err := dir.Load(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("with %v: got %v, want %q", files, err, want)
		}
	}
}
