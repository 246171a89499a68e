package supervisor

import (
	"bytes"
	"errors"
	"os"
	"testing"

	"github.com/coracle/coracle/internal/cluster/spec"
)

func TestAFullLogIsSetAsideUnderItsWriter(t *testing.T) {
	dir := spec.Dir(t.TempDir())
	path := dir.Log(spec.Host)
	log, err := OpenLog(path)
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	for _, text := range [][]byte{append(make([]byte, 2*logLimit), "before"...), []byte("after")} {
		_, err := log.Write(text)
		if err = errors.Join(err, TrimLogs(dir)); err != nil {
			t.Fatal(err)
		}
	}
	old, _ := os.ReadFile(path + ".1")
	current, _ := os.ReadFile(path)
	if len(old) != logLimit || !bytes.HasSuffix(old, []byte("before")) || string(current) != "after" {
		t.Errorf("the old log has %d bytes and the current one %d", len(old), len(current))
	}
}
