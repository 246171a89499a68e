package reclaim

import (
	"context"
	"slices"
	"testing"
	"time"

	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/coracle/coracle/internal/agent/settings"
	"github.com/coracle/coracle/internal/runtime"
	"github.com/coracle/coracle/internal/runtime/image"
)

const gi = 1 << 30

type store struct {
	runtime.Images
	images  []*cri.Image
	removed []string
}

func (s *store) ListImages(context.Context, *cri.ImageFilter) ([]*cri.Image, error) {
	return s.images, nil
}

func (s *store) RemoveImage(_ context.Context, spec *cri.ImageSpec) error {
	s.removed = append(s.removed, spec.Image)
	return nil
}

func TestImagesGoLeastRecentlyUsedFirstFromTheHighThresholdToTheLow(t *testing.T) {
	now := time.Now()
	used := func(id string, ago time.Duration) *cri.Image {
		notes := map[string]string{image.HeldAnnotation: "false", image.LastUsedAnnotation: now.Add(-ago).Format(time.RFC3339Nano)}
		return &cri.Image{Id: id, Size: 3 * gi, Spec: &cri.ImageSpec{Annotations: notes}}
	}
	loaded, running := used("loaded", 99*time.Hour), used("running", 99*time.Hour)
	loaded.Pinned, running.Spec.Annotations[image.HeldAnnotation] = true, "true"
	images := []*cri.Image{used("hour", time.Hour), loaded, used("fresh", time.Minute), used("day", 24*time.Hour), running, used("noon", 5*time.Hour)}

	for _, c := range []struct {
		settings string
		usedGi   int64
		removed  []string
		warnings int
	}{
		{"", 84, nil, 0},
		{"", 85, []string{"day", "noon"}, 0},
		{"", 99, []string{"day", "noon", "hour"}, 1},
		{"imageGCHighThresholdPercent: 100", 100, nil, 0},
		{"imageMaximumGCAge: 12h", 1, []string{"day"}, 0},
	} {
		s, _, err := settings.Resolve(settings.Machine{MilliCPU: 1, Memory: gi, PIDs: 1}, []settings.Document{{Text: []byte("diskAllowance: 100Gi\n" + c.settings)}})
		if err != nil {
			t.Fatal(err)
		}
		images, warnings := &store{images: images}, 0
		collector := Collector{Images: images, Warn: func(string, string) { warnings++ }}
		for _, later := range []time.Duration{0, period - time.Second} { // the second time, it rests
			if _, err := collector.OldImages(t.Context(), s, (100-c.usedGi)*gi, now.Add(later)); err != nil {
				t.Fatal(err)
			}
		}
		if !slices.Equal(images.removed, c.removed) || warnings != c.warnings {
			t.Errorf("%+v: removed %v with %d warnings", c, images.removed, warnings)
		}
	}
}
