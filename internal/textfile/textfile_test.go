package textfile_test

import (
	"bytes"
	"crypto/rand"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/coracle/coracle/internal/textfile"
	"github.com/coracle/coracle/internal/textfile/savedas"
)

const sample = "a: 노드\nb: [2, x/y]\n"

func TestReadGivesCleanText(t *testing.T) {
	for name, data := range savedas.Text(t, sample) {
		if got, err := textfile.Read(savedas.File(t, data)); err != nil || string(got) != sample {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestReadFromNamesTheCause(t *testing.T) {
	for want, data := range map[string][]byte{
		"line 2 is not UTF-8":      []byte("a: 1\nb: caf\xe9\n"),
		"line 3 is not UTF-8":      []byte("\ufeffa: 1\n\nb: caf\xe9\n"),
		"it is larger":             make([]byte, textfile.Limit+1),
		"decompress: it is larger": savedas.Gzip(t, make([]byte, textfile.Limit+1)),
		"decompress: unexpected":   savedas.Gzip(t, []byte("a: 1\n"))[:15],
	} {
		if _, err := textfile.ReadFrom(bytes.NewReader(data)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if _, err := textfile.ReadFrom(rand.Reader); err == nil || !strings.Contains(err.Error(), "limit of 16 MiB") {
		t.Errorf("a stream with no end gave %v", err)
	}
}

func FuzzDecode(f *testing.F) {
	for _, data := range savedas.Text(f, sample) {
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if text, err := textfile.Decode(data); err == nil && (!utf8.Valid(text) || bytes.ContainsAny(text, "\r\x00")) {
			t.Errorf("got %q", text)
		}
	})
}
