package oci

import (
	"bufio"
	"compress/bzip2"
	"io"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
)

// magicLength is how many bytes tell one compression from another.
const magicLength = 10

type decoder func(io.Reader) (io.ReadCloser, error)

// decoderFor goes by the first bytes, because media types and file names are
// often wrong. It returns nil for data that is not compressed.
func decoderFor(head string) decoder {
	switch {
	case len(head) < magicLength:
		return nil
	case strings.HasPrefix(head, "\x1f\x8b\x08"):
		return func(r io.Reader) (io.ReadCloser, error) { return gzip.NewReader(r) }
	case strings.HasPrefix(head, "\x28\xb5\x2f\xfd"), head[0]&0xf0 == 0x50 && head[1:4] == "\x2a\x4d\x18":
		return decodeZstd
	case strings.HasPrefix(head, "BZh") && head[4:magicLength] == "1AY&SY":
		return func(r io.Reader) (io.ReadCloser, error) { return io.NopCloser(bzip2.NewReader(r)), nil }
	case strings.HasPrefix(head, "\xfd7zXZ\x00"):
		return func(r io.Reader) (io.ReadCloser, error) {
			plain, err := xz.NewReader(r)
			return io.NopCloser(plain), err
		}
	}
	return nil
}

func decodeZstd(r io.Reader) (io.ReadCloser, error) {
	plain, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1))
	if err != nil {
		return nil, err
	}
	return plain.IOReadCloser(), nil
}

// IsCompressed reports whether data that starts with head is compressed.
func IsCompressed(head []byte) bool { return decoderFor(string(head)) != nil }

// Decompress undoes gzip, zstd, bzip2 or xz, and passes anything else through.
// Closing the result leaves r open.
func Decompress(r io.Reader) (io.ReadCloser, error) {
	buffered := bufio.NewReaderSize(r, 64<<10)
	head, err := buffered.Peek(magicLength)
	if err != nil && err != io.EOF {
		return nil, err
	}
	if decode := decoderFor(string(head)); decode != nil {
		return decode(buffered)
	}
	return io.NopCloser(buffered), nil
}
