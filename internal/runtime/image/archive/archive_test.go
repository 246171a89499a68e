package archive

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	it "github.com/coracle/coracle/internal/runtime/image/imagetest"
	"github.com/coracle/coracle/internal/runtime/image/oci"
	"github.com/coracle/coracle/internal/textfile/savedas"
)

func read(t *testing.T, archive []byte) ([]Image, error) {
	spool, err := os.Create(filepath.Join(t.TempDir(), "spool"))
	it.Check(t, err)
	t.Cleanup(func() { it.Check(t, spool.Close()) })
	return Read(bytes.NewReader(archive), spool, 1<<20)
}

func TestAManifestThatWasEditedAndSavedAgainIsRead(t *testing.T) {
	entries := it.Entries(t, it.Saved(t, map[string]v1.Image{"app:1": it.Holding(t, "x")}))
	last := len(entries) - 1
	for form, data := range savedas.Text(t, entries[last].Content+"\n") {
		entries[last] = it.File("manifest.json", string(data))
		if images, err := read(t, it.Tar(t, entries...)); err != nil || images[0].Names[0] != "docker.io/library/app:1" {
			t.Errorf("%s: got %v, %v", form, images, err)
		}
	}
}

// FuzzRead changes the list of an archive's images, which no checksum protects.
func FuzzRead(f *testing.F) {
	image := it.Holding(f, "x")
	var blobs []it.Entry
	for _, entry := range slices.Concat(
		it.Entries(f, it.Saved(f, map[string]v1.Image{"app:1": image})),
		it.Entries(f, it.Layout(f, image, map[string]string{containerdName: "docker.io/library/app:1"})),
	) {
		if entry.Name == "manifest.json" || entry.Name == "index.json" {
			f.Add(entry.Name == "index.json", entry.Content)
		} else {
			blobs = append(blobs, entry)
		}
	}
	f.Fuzz(func(t *testing.T, isIndex bool, list string) {
		file := it.File("manifest.json", list)
		if isIndex {
			file.Name = "index.json"
		}
		images, err := read(t, it.Tar(t, append([]it.Entry{file}, blobs...)...))
		if err != nil {
			return
		}
		for _, image := range images {
			if err := image.ID.Validate(); err != nil {
				t.Errorf("the ID is %q: %v", image.ID, err)
			}
			for _, name := range image.Names {
				if again, err := oci.Normalize(name); err != nil || again != name {
					t.Errorf("the name %q reads back as %q, %v", name, again, err)
				}
			}
		}
	})
}
