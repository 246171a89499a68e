// Package savedas writes a test's text in each of the ways that people save files.
package savedas

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"sigs.k8s.io/yaml"

	"github.com/coracle/coracle/internal/textfile"
)

// Text gives the forms of any text, by name.
func Text(t testing.TB, text string) map[string][]byte {
	windows := strings.ReplaceAll(text, "\n", "\r\n")
	return map[string][]byte{
		"clean":             []byte(text),
		"mark":              []byte("\ufeff" + text),
		"CRLF":              []byte(windows),
		"CR":                []byte(strings.ReplaceAll(text, "\n", "\r")),
		"UTF-16LE":          wide(binary.LittleEndian, "\ufeff"+windows),
		"UTF-16BE":          wide(binary.BigEndian, "\ufeff"+text),
		"unmarked UTF-16LE": wide(binary.LittleEndian, text),
		"unmarked UTF-16BE": wide(binary.BigEndian, text),
		"gzip":              Gzip(t, []byte(text)),
		"gzip of UTF-16":    Gzip(t, wide(binary.LittleEndian, "\ufeff"+windows)),
	}
}

// YAML gives those of Text, and the other ways to write one document.
func YAML(t testing.TB, text string) map[string][]byte {
	compact, err := yaml.YAMLToJSON([]byte(text))
	var indented bytes.Buffer
	if err := errors.Join(err, json.Indent(&indented, compact, "", "\t")); err != nil {
		t.Fatal(err)
	}
	forms := Text(t, text)
	forms["comments"] = []byte("# 메모\n" + strings.ReplaceAll(text, "\n", " # note\n"))
	forms["empty documents"] = []byte("---\n---\n# none\n---\n" + text + "\n---\n...\n")
	forms["joined files"] = []byte("\ufeff# first\n---\n\ufeff" + text)
	forms["anchor and merge key"] = []byte("<<: &all\n  " + strings.ReplaceAll(text, "\n", "\n  "))
	forms["JSON"] = compact
	forms["JSON with tabs and escapes"] = bytes.ReplaceAll(indented.Bytes(), []byte("/"), []byte(`\/`))
	return forms
}

// File saves data under a path with spaces and Korean text.
func File(t testing.TB, data []byte) string {
	path := filepath.Join(t.TempDir(), "내 문서", "설정 파일 (1).yaml")
	if err := errors.Join(os.Mkdir(filepath.Dir(path), 0o700), os.WriteFile(path, data, 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}

// Decoded is what a parser would be given of a fuzzer's file: nothing, if it is not text.
func Decoded(file string) string {
	text, _ := textfile.Decode([]byte(file))
	return string(text)
}

// Gzip compresses data.
func Gzip(t testing.TB, data []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, err := w.Write(data)
	if err := errors.Join(err, w.Close()); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func wide(order binary.AppendByteOrder, text string) (data []byte) {
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return data
}
