package diskuse

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestLinksAndHolesTakeNoRoom(t *testing.T) {
	dir, data := t.TempDir(), make([]byte, 1<<20)
	in := func(name string) string { return filepath.Join(dir, name) }
	_, err := rand.Read(data) // a file system cannot compress it
	if err := errors.Join(err, os.WriteFile(in("file"), data, 0o600), os.Link(in("file"), in("hard")), os.Symlink("/usr", in("soft")),
		os.WriteFile(in("sparse"), nil, 0o600), os.Truncate(in("sparse"), 1<<30)); err != nil {
		t.Fatal(err)
	}
	if use, err := Of(t.Context(), dir); err != nil || use.Inodes != 4 || use.Bytes < 1<<20 || use.Bytes >= 2<<20 {
		t.Errorf("got %+v, error %v; want 4 inodes and about 1 MiB", use, err)
	}
	if use, err := Of(t.Context(), in("missing")); err != nil || use != (Use{}) {
		t.Errorf("a missing directory gives %+v, error %v", use, err)
	}
}
