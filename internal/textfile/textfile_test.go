package textfile

import (
	"bytes"
	"compress/gzip"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func zipped(t *testing.T, data []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	if _, err := w.Write(data); err != nil {
		t.Fatal(err)
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func TestDecodeGivesCleanText(t *testing.T) {
	const want = "a: 노드\nb: 2\n"
	utf16 := func(order unicode.Endianness, mark unicode.BOMPolicy) []byte {
		data, err := unicode.UTF16(order, mark).NewEncoder().Bytes([]byte(want))
		if err != nil {
			t.Fatal(err)
		}
		return data
	}
	for name, data := range map[string][]byte{
		"clean":             []byte(want),
		"mark":              []byte("\ufeff" + want),
		"CRLF":              []byte(strings.ReplaceAll(want, "\n", "\r\n")),
		"CR":                []byte(strings.ReplaceAll(want, "\n", "\r")),
		"UTF-16LE":          utf16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16BE":          utf16(unicode.BigEndian, unicode.UseBOM),
		"unmarked UTF-16LE": utf16(unicode.LittleEndian, unicode.IgnoreBOM),
		"unmarked UTF-16BE": utf16(unicode.BigEndian, unicode.IgnoreBOM),
		"gzip":              zipped(t, []byte(want)),
	} {
		if got, err := Decode(data); err != nil || string(got) != want {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestReadFromNamesTheCause(t *testing.T) {
	for want, data := range map[string][]byte{
		"line 2 is not UTF-8":      []byte("a: 1\nb: caf\xe9\n"),
		"it is larger":             make([]byte, Limit+1),
		"decompress: it is larger": zipped(t, make([]byte, Limit+1)),
		"decompress: unexpected":   zipped(t, []byte("a: 1\n"))[:15],
	} {
		if _, err := ReadFrom(bytes.NewReader(data)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
