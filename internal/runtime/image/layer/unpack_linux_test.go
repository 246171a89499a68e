package layer

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	it "github.com/coracle/coracle/internal/runtime/image/imagetest"
)

func free(int64) error { return nil }

func TestWhatWaitsForSettleIsBounded(t *testing.T) {
	for kind, entry := range map[string]func(name string) it.Entry{
		"directories":         func(name string) it.Entry { return it.File(name+"/", "") },
		"implied directories": func(name string) it.Entry { return it.File(name+"/file", "") },
		"whiteouts":           func(name string) it.Entry { return it.File(".wh."+name, "") },
		"opaque marks":        func(string) it.Entry { return it.File(opaqueMarker, "") },
		"attributes": func(string) it.Entry {
			return it.Entry{Header: tar.Header{Typeflag: tar.TypeDir, Name: "d/", PAXRecords: map[string]string{"comment": strings.Repeat("x", entryCost)}}}
		},
	} {
		for count, fits := range map[int]bool{5: true, 10: false} {
			var entries []it.Entry
			for i := range count {
				entries = append(entries, entry(fmt.Sprint(i)))
			}
			_, err := unpack(bytes.NewReader(it.Tar(t, entries...)), t.TempDir()+"/layer", free, 8*entryCost)
			if fits != (err == nil) || !fits && !strings.Contains(err.Error(), "over the limit") {
				t.Errorf("%d %s gave %v", count, kind, err)
			}
		}
	}
}

// FuzzUnpack holds that no list of entries touches anything beside the layer. A line is TYPE NAME TARGET.
func FuzzUnpack(f *testing.F) {
	f.Add("5 d/ -\n0 d/file -\n2 l ../beside\n0 l/victim -\n1 h d/file\n0 d/.wh.old -\n0 .wh..wh..opq -")
	f.Add("2 l ..\n5 d/ -\n2 d/e ../..\n0 d/e/beside/victim -\n1 h l/beside/victim\n5 l/ -")
	f.Fuzz(func(t *testing.T, list string) {
		// With few steps up and no absolute path, even an escape would stay in the test's directory.
		const steps = 8
		if len(list) > 400 || strings.Count(list, "..") > steps {
			return
		}
		var stream bytes.Buffer
		w := tar.NewWriter(&stream)
		for line := range strings.Lines(list) {
			if words := strings.Fields(line); len(words) == 3 && words[1][0] != '/' && words[2][0] != '/' {
				_ = w.WriteHeader(&tar.Header{Typeflag: words[0][0], Name: words[1], Linkname: words[2], Mode: 0o777}) // a bad one is left out
			}
		}
		dir := filepath.Join(t.TempDir(), strings.Repeat("d/", steps))
		victim := filepath.Join(dir, "beside", "victim")
		it.Check(t, errors.Join(os.MkdirAll(filepath.Dir(victim), 0o700), os.WriteFile(victim, []byte("safe"), 0o600)))
		if l, err := Unpack(&stream, filepath.Join(dir, "layer"), free); err == nil {
			_ = l.Settle([]string{filepath.Dir(victim)}) // refusing is right too
		}
		top, _ := os.ReadDir(dir)
		beside, _ := os.ReadDir(filepath.Dir(victim))
		if info, err := os.Stat(victim); err != nil || info.Mode() != 0o600 || info.Size() != 4 || len(top) != 2 || len(beside) != 1 {
			t.Errorf("the victim is %v (%v), among %v and %v", info, err, top, beside)
		}
	})
}
