package archive

import (
	"archive/tar"
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path"

	"github.com/coracle/coracle/internal/runtime/image/oci"
)

const (
	maxMembers = 100_000
	// maxName keeps the list of members small. The longest in an image archive has about 150 bytes.
	maxName   = 1024
	maxLinks  = 8
	blockSize = 512
)

// members are the files of a tar archive, to be read in any order.
type members struct {
	data  io.ReaderAt
	files map[string]extent
	links map[string]string
}

type extent struct{ offset, size int64 }

// scan lists the archive. A plain file is read where it lies; anything else is
// decompressed into spool.
func scan(r io.Reader, spool *os.File, limit int64) (*members, error) {
	if file := plainFile(r); file != nil {
		return list(file, file, limit, func() (int64, error) { return file.Seek(0, io.SeekCurrent) })
	}
	plain, err := oci.Decompress(r)
	if err != nil {
		return nil, damaged(err)
	}
	defer plain.Close()
	buffered := bufio.NewReader(plain)
	head, _ := buffered.Peek(blockSize) // the next read repeats any error
	if err := recognize(head); err != nil {
		return nil, err
	}
	m, err := list(io.TeeReader(buffered, spool), spool, limit, func() (int64, error) { return spool.Seek(0, io.SeekCurrent) })
	if err != nil {
		return nil, err
	}
	// The rest is padding and the compression's checksum. Reading it also spares the writer of a pipe a SIGPIPE.
	if _, err := io.CopyN(io.Discard, buffered, limit); err != nil && !errors.Is(err, io.EOF) {
		return nil, damaged(err)
	}
	return m, nil
}

// plainFile returns the rest of r if r is a regular file that needs no decoding.
func plainFile(r io.Reader) *io.SectionReader {
	file, ok := r.(*os.File)
	if !ok {
		return nil
	}
	info, statErr := file.Stat()
	start, seekErr := file.Seek(0, io.SeekCurrent)
	if statErr != nil || seekErr != nil || !info.Mode().IsRegular() {
		return nil
	}
	head := make([]byte, blockSize)
	if _, err := file.ReadAt(head, start); err != nil || oci.IsCompressed(head) || recognize(head) != nil {
		return nil
	}
	return io.NewSectionReader(file, start, info.Size()-start)
}

// recognize names the things that people mistake for an image archive.
func recognize(head []byte) error {
	switch {
	case len(head) == 0:
		return errors.New("it is empty")
	case bytes.HasPrefix(head, []byte("PK\x03\x04")):
		return errors.New("it is a zip file; unzip it and load the tar archive inside")
	case bytes.HasPrefix(head, []byte("\xff\xfe")), bytes.HasPrefix(head, []byte("\xfe\xff")), bytes.HasPrefix(head, []byte("\xef\xbb\xbf")):
		return errors.New("it was saved as text, as PowerShell's > does, which corrupts an archive; write it with: docker save -o FILE")
	}
	return nil
}

func list(r io.Reader, data io.ReaderAt, limit int64, position func() (int64, error)) (*members, error) {
	m := &members{data: data, files: map[string]extent{}, links: map[string]string{}}
	archive := tar.NewReader(r)
	for count := range maxMembers {
		header, err := archive.Next()
		switch {
		case errors.Is(err, io.EOF):
			return m, nil
		case count == 0 && (errors.Is(err, tar.ErrHeader) || errors.Is(err, io.ErrUnexpectedEOF)):
			return nil, errors.New("it is not a tar archive, or its start is corrupt or truncated; write one with: docker save -o FILE IMAGE")
		case err != nil:
			return nil, damaged(err)
		}
		if max(len(header.Name), len(header.Linkname)) > maxName {
			return nil, fmt.Errorf("the name or target of %.60q is over the limit of %d bytes", header.Name, maxName)
		}
		offset, err := position()
		if err != nil {
			return nil, err
		}
		if header.Size > limit-offset {
			return nil, fmt.Errorf("with %q it is over the limit of %d GiB", header.Name, limit>>30)
		}
		m.add(header, offset)
	}
	return nil, fmt.Errorf("it has over %d files, which no image archive does", maxMembers)
}

func (m *members) add(header *tar.Header, offset int64) {
	name := clean(header.Name)
	switch header.Typeflag {
	case tar.TypeReg:
		m.files[name] = extent{offset, header.Size}
	case tar.TypeSymlink: // docker save stores a repeated layer so
		m.links[name] = path.Join(path.Dir(name), header.Linkname)
	case tar.TypeLink:
		m.links[name] = clean(header.Linkname)
	}
}

func clean(name string) string { return path.Clean("/" + name) }

func damaged(err error) error {
	var onDisk *os.PathError
	switch {
	case errors.As(err, &onDisk):
		return err
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("it is truncated; save or copy it again")
	}
	return fmt.Errorf("it is corrupt: %w", err)
}

// blob opens the file at a clean path.
func (m *members) blob(name string) oci.Blob {
	return func() (io.ReadCloser, error) {
		target := name
		for range maxLinks {
			if file, ok := m.files[target]; ok {
				return io.NopCloser(io.NewSectionReader(m.data, file.offset, file.size)), nil
			}
			target = m.links[target]
		}
		return nil, fmt.Errorf("the archive is incomplete: it lacks %q", name[1:])
	}
}

// find returns the path of a file at the top of the archive or, for one that
// was unpacked and packed again, in a folder there.
func (m *members) find(base string) (string, bool) {
	found := ""
	for name := range m.files {
		if path.Base(name) == base && path.Dir(path.Dir(name)) == "/" && (found == "" || len(name) < len(found)) {
			found = name
		}
	}
	return found, found != ""
}
