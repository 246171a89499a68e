package image

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"

	it "github.com/coracle/coracle/internal/runtime/image/imagetest"
	"github.com/coracle/coracle/internal/runtime/image/oci"
)

const (
	refName = "org.opencontainers.image.ref.name"
	app     = "docker.io/library/app:1"
)

func newStore(t *testing.T) *Store {
	t.Helper()
	s, err := Open(t.TempDir())
	it.Check(t, err)
	return s
}

func saved(t *testing.T, image v1.Image) []byte {
	return it.Saved(t, map[string]v1.Image{"app:1": image})
}

func load(t *testing.T, s *Store, archive []byte) Image {
	t.Helper()
	names, err := s.Load(t.Context(), bytes.NewReader(archive), LoadOptions{})
	it.Check(t, err)
	image, err := s.Find(names[0])
	it.Check(t, err)
	return image
}

func wantData(t *testing.T, image Image, want string) {
	t.Helper()
	if got, err := os.ReadFile(filepath.Join(image.Layers[0], "data")); string(got) != want {
		t.Errorf("/data holds %q (%v), want %q", got, err, want)
	}
}

func wantEmpty(t *testing.T, s *Store) {
	t.Helper()
	if images, err := s.List(); err != nil || len(images) > 0 {
		t.Errorf("the store lists %v (%v)", images, err)
	}
	for _, dir := range []string{"layers", "tmp", "used"} {
		if left, _ := os.ReadDir(s.path(dir)); len(left) > 0 {
			t.Errorf("%s holds %v", dir, left)
		}
	}
}

func compressed[W io.WriteCloser](t *testing.T, data []byte, open func(io.Writer) (W, error)) []byte {
	var out bytes.Buffer
	w, err := open(&out)
	it.Check(t, err)
	_, err = w.Write(data)
	it.Check(t, errors.Join(err, w.Close()))
	return out.Bytes()
}

func gzipped(t *testing.T, data []byte) []byte {
	return compressed(t, data, func(w io.Writer) (*gzip.Writer, error) { return gzip.NewWriter(w), nil })
}

func repacked(t *testing.T, archive []byte, change func(*it.Entry)) []byte {
	entries := it.Entries(t, archive)
	for i := range entries {
		change(&entries[i])
		entries[i].Size = int64(len(entries[i].Content))
	}
	return it.Tar(t, entries...)
}

func TestEveryFormOfArchiveGivesTheSameImage(t *testing.T) {
	image := it.Image(t, []it.Entry{it.File("base", "b")}, []it.Entry{it.File("data", "right")})
	id, err := image.ConfigName()
	it.Check(t, err)
	docker, layout := saved(t, image), it.Layout(t, image, map[string]string{refName: "app:1"})
	reversed := it.Entries(t, docker)
	slices.Reverse(reversed)
	var linked []it.Entry
	for _, entry := range it.Entries(t, docker) {
		if name := entry.Name; strings.Contains(name, ".tar") {
			entry.Name = "first/" + name
			linked = append(linked, it.Link(tar.TypeSymlink, name, entry.Name))
		}
		linked = append(linked, entry)
	}
	platforms := it.Index(t, map[string]v1.Image{"linux/mips": it.Holding(t, "wrong"), oci.Platform: image, "unknown/unknown": it.Holding(t, "attestation")})
	for name, archive := range map[string][]byte{
		"docker save":       docker,
		"OCI":               layout,
		"OCI by containerd": it.Layout(t, image, map[string]string{refName: "1", "io.containerd.image.name": app}),
		"several platforms": it.Layout(t, platforms, map[string]string{refName: app}),
		"both formats":      it.Tar(t, slices.Concat(it.Entries(t, layout), it.Entries(t, docker))...),
		"gzip":              gzipped(t, docker),
		"zstd":              compressed(t, layout, func(w io.Writer) (*zstd.Encoder, error) { return zstd.NewWriter(w) }),
		"xz":                compressed(t, docker, xz.NewWriter),
		"manifest first":    it.Tar(t, reversed...),
		"linked layers":     it.Tar(t, linked...),
		"dot slash":         repacked(t, docker, func(e *it.Entry) { e.Name = "./" + e.Name }),
		"in a folder":       repacked(t, layout, func(e *it.Entry) { e.Name = "My image/" + e.Name }),
		"edited in Notepad": repacked(t, docker, func(e *it.Entry) {
			if e.Name == "manifest.json" {
				e.Content = "\xef\xbb\xbf" + e.Content + "\r\n"
			}
		}),
		"padded": slices.Concat(docker, make([]byte, 10240)),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			path := filepath.Join(t.TempDir(), "archive")
			it.Check(t, os.WriteFile(path, archive, 0o600))
			file, err := os.Open(path)
			it.Check(t, err)
			defer file.Close()
			s := newStore(t)
			for _, r := range []io.Reader{file, bytes.NewBuffer(archive)} {
				names, err := s.Load(t.Context(), r, LoadOptions{})
				it.Check(t, err)
				got, err := s.Find("app:1")
				it.Check(t, err)
				if !slices.Equal(names, []string{app}) || got.ID != id.String() || !got.Loaded || len(got.Layers) != 2 || got.Config.Cmd[0] != "/app" {
					t.Errorf("loaded %v as %+v", names, got)
				}
				wantData(t, got, "right")
			}
		})
	}
}

func TestBadArchivesAreRefusedAndStoreNothing(t *testing.T) {
	good, other := it.Holding(t, "good"), it.Holding(t, "other")
	docker := saved(t, good)
	windows, err := mutate.ConfigFile(good, &v1.ConfigFile{OS: "windows", RootFS: v1.RootFS{Type: "layers"}})
	it.Check(t, err)
	replace := func(suffix, content string) []byte {
		return repacked(t, docker, func(e *it.Entry) {
			if strings.Contains(e.Name, suffix) {
				e.Content = content
			}
		})
	}
	badChecksum := gzipped(t, docker)
	badChecksum[len(badChecksum)-6]++
	for name, c := range map[string]struct {
		archive []byte
		want    string
	}{
		"empty":            {nil, "it is empty"},
		"text":             {bytes.Repeat([]byte("FROM nginx\n"), 100), "not a tar archive"},
		"zip":              {[]byte("PK\x03\x04 and so on"), "zip file"},
		"PowerShell":       {append([]byte("\xff\xfe"), docker...), "docker save -o"},
		"docker export":    {it.Tar(t, it.File("bin/sh", "")), "not docker export"},
		"gzip checksum":    {badChecksum, "corrupt"},
		"manifest":         {replace("manifest.json", "[{"), "manifest.json is corrupt"},
		"many images":      {replace("manifest.json", "[{}"+strings.Repeat(",{}", 1000)+"]"), "limit of 1000 images"},
		"many tags":        {replace("manifest.json", `[{"RepoTags": ["a"`+strings.Repeat(`,"a"`, 1000)+"]}]"), "limit of 1000 images"},
		"long index":       {it.Tar(t, it.File("index.json", `{"manifests": [{}`+strings.Repeat(",{}", 1000)+"]}")), "limit of 1000 images"},
		"many entries":     {replace("manifest.json", "[{}"+strings.Repeat(",{}", 200_000)+"]"), "limit of 100000 entries"},
		"large manifest":   {replace("manifest.json", strings.Repeat(" ", oci.MaxDocument+1)), "limit of 8 MiB"},
		"long name":        {it.Tar(t, it.File(strings.Repeat("x", 2000), "")), "limit of 1024 bytes"},
		"no images":        {replace("manifest.json", "[]"), "lists no image"},
		"config":           {replace("sha256:", `{"rootfs":{"type":"layers"}}`), "config: it is corrupt"},
		"swapped layer":    {replace(".tar", string(it.Tar(t, it.File("data", "evil")))), "layer 1: it is corrupt"},
		"missing layer":    {repacked(t, docker, func(e *it.Entry) { e.Name = strings.Replace(e.Name, ".tar", ".gone", 1) }), "incomplete"},
		"Windows":          {saved(t, windows), "an image for windows"},
		"other platform":   {it.Layout(t, it.Index(t, map[string]v1.Image{"linux/mips": other}), map[string]string{refName: app}), "image is for [linux/mips]"},
		"bad name":         {it.Layout(t, good, map[string]string{refName: "Not/A name"}), "not an image name"},
		"no name":          {it.Layout(t, good, nil), "--tag"},
		"too many layers":  {saved(t, it.Image(t, make([][]it.Entry, oci.MaxLayers+1)...)), "over the limit of 128"},
		"one of two wrong": {it.Saved(t, map[string]v1.Image{"a:1": good, "b:1": it.Image(t, []it.Entry{it.File("../x", "")})}), "outside the layer"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStore(t)
			if _, err := s.Load(t.Context(), bytes.NewReader(c.archive), LoadOptions{}); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want an error with %q", err, c.want)
			}
			wantEmpty(t, s)
		})
	}
}

func TestDamageNeverGivesAWrongImage(t *testing.T) {
	image := it.Image(t, []it.Entry{it.File("base", "b")}, []it.Entry{it.File("data", "right")})
	random := rand.New(rand.NewPCG(1, 2))
	for _, whole := range [][]byte{saved(t, image), gzipped(t, saved(t, image)), it.Layout(t, image, map[string]string{refName: app})} {
		s := newStore(t)
		for range 100 {
			// The last two blocks of a tar archive, and the padding before them, hold nothing.
			cut := whole[:random.IntN(len(bytes.TrimRight(whole, "\x00")))]
			if _, err := s.Load(t.Context(), bytes.NewReader(cut), LoadOptions{}); err == nil && !bytes.Contains(cut, []byte("index.json")) {
				t.Fatalf("%d of %d bytes were accepted", len(cut), len(whole))
			} else if err == nil { // only oci-layout, which says nothing, was lost
				it.Check(t, s.Remove(app))
			}
			wantEmpty(t, s)
		}
	}
}

func TestCorruptArchiveIsRefusedEvenIfItsLayersAreStored(t *testing.T) {
	s, archive := newStore(t), saved(t, it.Holding(t, "good"))
	load(t, s, archive)
	corrupt := repacked(t, archive, func(e *it.Entry) {
		if strings.Contains(e.Name, ".tar") {
			e.Content = string(it.Tar(t, it.File("data", "evil")))
		}
	})
	if _, err := s.Load(t.Context(), bytes.NewReader(corrupt), LoadOptions{}); err == nil {
		t.Error("it was accepted")
	}
	wantData(t, load(t, s, archive), "good")
}

func TestSizeLimit(t *testing.T) {
	s := newStore(t)
	s.maxSize = 1 << 20
	var header bytes.Buffer // it promises more than the limit, and nothing follows
	it.Check(t, tar.NewWriter(&header).WriteHeader(&tar.Header{Name: "layer.tar", Size: 2 << 20}))
	for name, archive := range map[string][]byte{"archive": header.Bytes(), "layer": saved(t, it.Holding(t, strings.Repeat("0", 2<<20)))} {
		if _, err := s.Load(t.Context(), bytes.NewReader(archive), LoadOptions{}); err == nil || !strings.Contains(err.Error(), "over the limit") {
			t.Errorf("a large %s gave %v", name, err)
		}
		wantEmpty(t, s)
	}
}

func TestNaming(t *testing.T) {
	image := it.Holding(t, "x")
	for _, c := range []struct {
		annotation string
		options    LoadOptions
		want       string
	}{
		{"", LoadOptions{Repository: "file"}, "docker.io/library/file:latest"},
		{"v2", LoadOptions{Repository: "file"}, "docker.io/library/file:v2"},
		{"localhost:5000/app", LoadOptions{Repository: "file"}, "localhost:5000/app:latest"},
		{"app:1", LoadOptions{Name: "quay.io/me/mine"}, "quay.io/me/mine:latest"},
	} {
		names, err := newStore(t).Load(t.Context(), bytes.NewReader(it.Layout(t, image, map[string]string{refName: c.annotation})), c.options)
		if !slices.Equal(names, []string{c.want}) {
			t.Errorf("%q with %+v was named %v (%v), want %s", c.annotation, c.options, names, err, c.want)
		}
	}
	two := it.Saved(t, map[string]v1.Image{"a:1": image, "b:1": it.Holding(t, "y")})
	if _, err := newStore(t).Load(t.Context(), bytes.NewReader(two), LoadOptions{Name: "c"}); err == nil || !strings.Contains(err.Error(), "several images") {
		t.Errorf("one name for two images gave %v", err)
	}
}

func TestInterruptedLoadStoresNothing(t *testing.T) {
	s := newStore(t)
	ctx, cancel := context.WithCancel(t.Context())
	options := LoadOptions{Progress: func(string, int, int) { cancel() }}
	if _, err := s.Load(ctx, bytes.NewReader(saved(t, it.Holding(t, "x"))), options); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	wantEmpty(t, s)
}
