// Package imagetest builds images and archives for tests. It leaves the formats
// to go-containerregistry, so that the store is not checked against itself.
package imagetest

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/compression"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// Entry is a member of a tar archive.
type Entry struct {
	tar.Header
	Content string
}

// File is a regular file, or a directory if the name ends in a slash.
func File(name, content string) Entry {
	if strings.HasSuffix(name, "/") {
		return Entry{Header: tar.Header{Typeflag: tar.TypeDir, Name: name, Mode: 0o755}}
	}
	return Entry{tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: 0o644, Size: int64(len(content))}, content}
}

// Link is a symbolic or hard link.
func Link(kind byte, name, target string) Entry {
	return Entry{Header: tar.Header{Typeflag: kind, Name: name, Linkname: target, Mode: 0o777}}
}

// Check ends the test on an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Tar packs entries in the order given.
func Tar(t testing.TB, entries ...Entry) []byte {
	t.Helper()
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, entry := range entries {
		Check(t, w.WriteHeader(&entry.Header))
		_, err := io.WriteString(w, entry.Content)
		Check(t, err)
	}
	Check(t, w.Close())
	return out.Bytes()
}

// Image is an image for this machine. Its layers, lowest first, are compressed with gzip and zstd in turn.
func Image(t testing.TB, layers ...[]Entry) v1.Image {
	t.Helper()
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{Cmd: []string{"/app"}, User: "1000:2000"},
	})
	Check(t, err)
	for i, entries := range layers {
		data := Tar(t, entries...)
		layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil },
			tarball.WithCompression([]compression.Compression{compression.GZip, compression.ZStd}[i%2]))
		Check(t, err)
		image, err = mutate.AppendLayers(image, layer)
		Check(t, err)
	}
	return image
}

// Holding is an image whose one file, /data, has this content.
func Holding(t testing.TB, content string) v1.Image {
	t.Helper()
	return Image(t, []Entry{File("data", content)})
}

// Index lists images by their platforms, such as linux/arm64.
func Index(t testing.TB, images map[string]v1.Image) (index v1.ImageIndex) {
	t.Helper()
	index = empty.Index
	for text, image := range images {
		platform, err := v1.ParsePlatform(text)
		Check(t, err)
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: platform}})
	}
	return index
}

// Saved is a `docker save` archive of images, by tag.
func Saved(t testing.TB, images map[string]v1.Image) []byte {
	t.Helper()
	byTag := map[name.Tag]v1.Image{}
	for text, image := range images {
		tag, err := name.NewTag(text)
		Check(t, err)
		byTag[tag] = image
	}
	var out bytes.Buffer
	Check(t, tarball.MultiWrite(byTag, &out))
	return out.Bytes()
}

// Layout is an OCI archive of one image or index.
func Layout(t testing.TB, content mutate.Appendable, annotations map[string]string) []byte {
	t.Helper()
	dir := t.TempDir()
	_, err := layout.Write(dir, mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: content, Descriptor: v1.Descriptor{Annotations: annotations}}))
	Check(t, err)
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	Check(t, w.AddFS(os.DirFS(dir)))
	Check(t, w.Close())
	return out.Bytes()
}

// Entries unpacks a tar archive, for a test to change and pack again.
func Entries(t testing.TB, archive []byte) (entries []Entry) {
	t.Helper()
	for r := tar.NewReader(bytes.NewReader(archive)); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return entries
		}
		Check(t, err)
		content, err := io.ReadAll(r)
		Check(t, err)
		entries = append(entries, Entry{*header, string(content)})
	}
}
