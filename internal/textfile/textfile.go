// Package textfile reads text as people really save it.
package textfile

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Read returns the file's text as Decode does.
func Read(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := ReadFrom(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return text, nil
}

// ReadFrom returns the reader's text as Decode does.
func ReadFrom(r io.Reader) ([]byte, error) {
	data, err := readToLimit(r)
	if err != nil {
		return nil, err
	}
	return Decode(data)
}

// Decode turns UTF-8 or UTF-16, gzipped or not, into UTF-8 with no byte order
// mark and with \n at the ends of lines.
func Decode(data []byte) ([]byte, error) {
	data, err := gunzip(data)
	if err != nil {
		return nil, err
	}
	// Left to the decoder, a mark of UTF-8 would have it replace the bytes that are not.
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	text, _, err := transform.Bytes(unicode.BOMOverride(unmarked(data).NewDecoder()), data)
	if err != nil {
		return nil, fmt.Errorf("decode the text: %w", err)
	}
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	text = bytes.ReplaceAll(text, []byte("\n\ufeff"), []byte("\n")) // files that were joined each bring their mark
	number := 0
	for line := range bytes.Lines(text) {
		number++
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, fmt.Errorf("line %d is not UTF-8 or UTF-16 text; save the file as UTF-8", number)
		}
	}
	return text, nil
}

// unmarked tells the encoding of text without a byte order mark. YAML and JSON
// begin with an ASCII character, so a zero byte there gives UTF-16 away.
func unmarked(data []byte) encoding.Encoding {
	switch {
	case len(data) >= 2 && data[0] != 0 && data[1] == 0:
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case len(data) >= 2 && data[0] == 0 && data[1] != 0:
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	}
	return encoding.Nop
}

func gunzip(data []byte) ([]byte, error) {
	if !bytes.HasPrefix(data, []byte{0x1f, 0x8b}) {
		return data, nil
	}
	r, err := gzip.NewReader(bytes.NewReader(data))
	if err == nil {
		data, err = readToLimit(r)
	}
	if err != nil {
		return nil, fmt.Errorf("decompress: %w", err)
	}
	return data, nil
}

func readToLimit(r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, Limit+1))
	if len(data) > Limit {
		return nil, fmt.Errorf("it is larger than the limit of %d MiB", Limit>>20)
	}
	return data, err
}
