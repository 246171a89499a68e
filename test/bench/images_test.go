package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/coracle/coracle/internal/runtime/image"
	it "github.com/coracle/coracle/internal/runtime/image/imagetest"
	"github.com/coracle/coracle/internal/testenv"
)

// BenchmarkImageLoad loads an image of 5,000 files and 50 MB, beside tar
// unpacking the same files and syncing them. tar checks no digest.
func BenchmarkImageLoad(b *testing.B) {
	tar := testenv.NeedProgram(b, "tar")
	var files []it.Entry
	for i := range 5000 {
		files = append(files, it.File(fmt.Sprintf("usr/%d/%d", i/50, i), strings.Repeat(fmt.Sprintf("%10d", i), 1000)))
	}
	layer, archive := filepath.Join(b.TempDir(), "layer.tar"), filepath.Join(b.TempDir(), "image.tar")
	it.Check(b, os.WriteFile(layer, it.Tar(b, files...), 0o600))
	it.Check(b, os.WriteFile(archive, it.Saved(b, map[string]v1.Image{"app:1": it.Image(b, files)}), 0o600))
	it.Check(b, exec.Command("sync", "-f", archive).Run())
	var loading, untarring time.Duration
	for b.Loop() {
		store, err := image.Open(b.TempDir())
		it.Check(b, err)
		file, err := os.Open(archive)
		it.Check(b, err)
		began := time.Now()
		_, err = store.Load(b.Context(), file, image.LoadOptions{})
		loading += time.Since(began)
		it.Check(b, err)
		it.Check(b, file.Close())

		dir, began := b.TempDir(), time.Now()
		it.Check(b, exec.Command(tar, "-C", dir, "-xf", layer).Run())
		it.Check(b, exec.Command("sync", "-f", dir).Run())
		untarring += time.Since(began)
	}
	b.ReportMetric(float64(loading)/float64(b.N), "ns/op")
	b.ReportMetric(float64(loading)/float64(untarring), "load/tar")
}
