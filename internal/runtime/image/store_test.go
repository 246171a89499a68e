package image

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	it "github.com/coracle/coracle/internal/runtime/image/imagetest"
)

func TestRemovingNamesAndSharedLayers(t *testing.T) {
	s, base := newStore(t), []it.Entry{it.File("base", "b")}
	one, two := it.Image(t, base, []it.Entry{it.File("data", "1")}), it.Image(t, base, []it.Entry{it.File("data", "2")})
	load(t, s, it.Saved(t, map[string]v1.Image{"one:a": one, "one:b": one, "two:a": two}))
	wantLayers := func(n int) {
		t.Helper()
		if layers, _ := os.ReadDir(s.path("layers")); len(layers) != n {
			t.Errorf("the store has %d layers, want %d", len(layers), n)
		}
	}
	wantLayers(3)
	it.Check(t, s.Remove("one:a"))
	wantLayers(3)
	it.Check(t, s.Remove("docker.io/library/one:b"))
	wantLayers(2)
	if err := s.Remove("one:b"); !errors.Is(err, ErrNotFound) {
		t.Errorf("removing it again gave %v", err)
	}
	left, err := s.Find("two:a")
	it.Check(t, err)
	it.Check(t, s.RemovePulled(left.ID))
	wantData(t, left, "2")
	it.Check(t, s.Remove(left.ID[len("sha256:"):][:ShortID]))
	wantEmpty(t, s)
}

func TestANewBuildReplacesTheOld(t *testing.T) {
	s := newStore(t)
	old := load(t, s, it.Layout(t, it.Holding(t, "old"), map[string]string{refName: app}))
	if byDigest, err := s.Find(old.Digests[0]); err != nil || byDigest.ID != old.ID {
		t.Errorf("by digest: %v, %v", byDigest, err)
	}
	wantData(t, load(t, s, saved(t, it.Holding(t, "new"))), "new")
	if images, _ := s.List(); len(images) != 1 || exists(old.Layers[0]) {
		t.Errorf("the old build is still there: %v", images)
	}
}

func TestHeldLayersOutliveTheirImage(t *testing.T) {
	for name, end := range map[string]func(s *Store, holder string) error{
		"released": (*Store).Release,
		"holder gone": func(s *Store, holder string) error {
			return errors.Join(os.Remove(holder), s.update(func(*index) error { return nil }))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, holder, archive := newStore(t), t.TempDir(), saved(t, it.Holding(t, "x"))
			load(t, s, archive)
			held, err := s.Hold("app:1", holder)
			it.Check(t, err)
			before, err := os.Stat(held.Layers[0])
			it.Check(t, err)
			it.Check(t, s.Remove("app:1"))
			load(t, s, archive)
			it.Check(t, s.Remove("app:1"))
			if after, err := os.Stat(held.Layers[0]); err != nil || !os.SameFile(before, after) {
				t.Errorf("the held layer was replaced: %v", err)
			}
			wantData(t, held, "x")
			it.Check(t, end(s, holder))
			wantEmpty(t, s)
		})
	}
}

func TestHoldCountsAsAUse(t *testing.T) {
	s := newStore(t)
	image := load(t, s, saved(t, it.Holding(t, "x")))
	long := time.Now().Add(-time.Hour)
	it.Check(t, os.Chtimes(s.path("used", strings.TrimPrefix(image.ID, "sha256:")), long, long))
	if found, _ := s.Find(app); found.LastUsed.Sub(long).Abs() > time.Second {
		t.Errorf("looking it up moved its last use to %v", found.LastUsed)
	}
	if held, err := s.Hold(image.ID, t.TempDir()); err != nil || held.LastUsed.Before(long.Add(time.Minute)) {
		t.Errorf("its last use is %v (%v)", held.LastUsed, err)
	}
	if images, err := s.List(); err != nil || !images[0].Held {
		t.Errorf("it is listed as %+v (%v)", images, err)
	}
}

func TestWhatACrashLeavesIsSweptAway(t *testing.T) {
	s := newStore(t)
	it.Check(t, s.update(func(*index) error { return nil })) // the index comes before any layer
	for _, dir := range []string{"tmp/load-dead/half", "layers/unlisted/bin"} {
		it.Check(t, os.MkdirAll(s.path(dir), 0o700))
	}
	it.Check(t, os.WriteFile(s.path("holds", "torn"), []byte(`{"hol`), 0o600))
	live, err := s.claim("load-live")
	it.Check(t, err)
	load(t, s, saved(t, it.Holding(t, "x")))
	it.Check(t, s.Remove(app))
	if !exists(live.dir) || exists(s.path("holds", "torn")) {
		t.Error("want work in progress kept, and a torn hold removed")
	}
	it.Check(t, live.remove())
	wantEmpty(t, s)
}

func TestUnreadableIndexLosesNoLayer(t *testing.T) {
	for content, want := range map[string]string{
		`{"format":2,"names":[]}`:               "use the newer Coracle",
		`{"format":1,"nam`:                      "index.json is damaged",
		`{}`:                                    "index.json is damaged",
		`{"format":1,"names":{"a":{"id":"x"}}}`: "index.json is damaged",
	} {
		s := newStore(t)
		image := load(t, s, saved(t, it.Holding(t, "x")))
		it.Check(t, os.WriteFile(s.path("index.json"), []byte(content), 0o600))
		if err := s.Remove(app); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", content, err, want)
		}
		wantData(t, image, "x")
	}
}

// Each goroutine opens the store anew, and so shares only the files, as processes do.
func TestConcurrentLoadsAndRemovals(t *testing.T) {
	dir, base := t.TempDir(), []it.Entry{it.File("base", "b")}
	var all sync.WaitGroup
	for i := range 4 {
		name := fmt.Sprintf("app:%d", i)
		archive := it.Saved(t, map[string]v1.Image{name: it.Image(t, base, []it.Entry{it.File("data", name)})})
		s, err := Open(dir)
		it.Check(t, err)
		all.Go(func() {
			for range 3 {
				_, loadErr := s.Load(t.Context(), bytes.NewReader(archive), LoadOptions{})
				image, findErr := s.Find(name)
				whole := len(image.Layers) == 2 && !slices.ContainsFunc(image.Layers, func(dir string) bool { return !exists(dir) })
				if err := errors.Join(loadErr, findErr, s.Remove(name)); err != nil || !whole {
					t.Errorf("%s: whole is %v, error %v", name, whole, err)
				}
			}
		})
	}
	all.Wait()
	s, err := Open(dir)
	it.Check(t, err)
	wantEmpty(t, s)
}
