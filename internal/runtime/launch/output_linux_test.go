package launch

import (
	"os"
	"strings"
	"testing"
	"time"
)

func TestOutputIsWholeThoughItsReaderStallsPastTheDeadline(t *testing.T) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	defer w.Close() // as a process in the background would hold it
	const want = "last words"
	if _, err := w.WriteString(want); err != nil {
		t.Fatal(err)
	}
	if err := r.SetReadDeadline(time.Now().Add(-time.Second)); err != nil {
		t.Fatal(err)
	}
	var got strings.Builder
	new(Output).copy(r, func(data []byte) { got.Write(data) })
	if got.String() != want {
		t.Errorf("got %q, want %q", &got, want)
	}
}
