package logs

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

const sample = `2026-01-01T00:00:01Z stdout F one
2026-01-01T00:00:02.5Z stderr F two  words
` + "\x00\x00 torn\n" + `2026-01-01T00:00:03Z stdout P th
2026-01-01T00:00:04Z stdout F ree
2026-01-01T00:00:05Z stdout F ` + `
2026-01-01T00:00:06Z stdout F half writ`

func appendTo(t *testing.T, path, text string) {
	t.Helper()
	file, err := os.OpenFile(path, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err == nil {
		_, err = file.WriteString(text)
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		t.Fatal(err)
	}
}

func record(text string) string { return "2026-01-01T00:00:00Z stdout F " + text + "\n" }

func wantLog(t *testing.T, path string, options Options, want string) {
	t.Helper()
	var out bytes.Buffer
	if err := Copy(t.Context(), &out, path, options); err != nil || out.String() != want {
		t.Errorf("got %.200q (%v), want %.200q", out.String(), err, want)
	}
}

func TestOptions(t *testing.T) {
	path := filepath.Join(t.TempDir(), "0.log")
	appendTo(t, path, sample)
	third := time.Date(2026, 1, 1, 0, 0, 3, 0, time.UTC)
	for name, c := range map[string]struct {
		Options
		want string
	}{
		"all":        {Options{}, "one\ntwo  words\nthree\n\n"},
		"tail":       {Options{TailLines: new(int64(3))}, "three\n\n"},
		"no tail":    {Options{TailLines: new(int64(0))}, ""},
		"long tail":  {Options{TailLines: new(int64(99))}, "one\ntwo  words\nthree\n\n"},
		"limit":      {Options{LimitBytes: new(int64(6))}, "one\ntw"},
		"stream":     {Options{Stream: "stderr"}, "two  words\n"},
		"timestamps": {Options{Since: third, Timestamps: true}, "2026-01-01T00:00:03.000000000Z three\n2026-01-01T00:00:05.000000000Z \n"},
		"follow":     {Options{LimitBytes: new(int64(4)), While: func() bool { return true }}, "one\n"},
	} {
		t.Run(name, func(t *testing.T) { wantLog(t, path, c.Options, c.want) })
	}
}

func TestRecordsLongerThanABuffer(t *testing.T) {
	path, long := filepath.Join(t.TempDir(), "0.log"), strings.Repeat("x", 100_000)
	appendTo(t, path, record("first")+record(long)+record("last"))
	wantLog(t, path, Options{TailLines: new(int64(2))}, long+"\nlast\n")
}

// The container acts between the follower's reads, which is when While is called.
func TestFollowingLosesNothingAcrossRotations(t *testing.T) {
	path, rotations := filepath.Join(t.TempDir(), "0.log"), 0
	rotate := func(first string) {
		rotations++
		if err := os.Rename(path, fmt.Sprint(path, ".", rotations)); err != nil {
			t.Fatal(err)
		}
		appendTo(t, path, record(first))
	}
	appendTo(t, path, record("a"))
	rotate("b")
	steps := []func(){
		func() { appendTo(t, path, record("c")[:25]) },
		func() { appendTo(t, path, record("c")[25:]+record("d")); rotate("e"); rotate("f"); rotate("g") },
		func() { appendTo(t, path, record("h")) },
	}
	running := func() bool {
		if len(steps) > 0 {
			steps[0]()
			steps = steps[1:]
		}
		return len(steps) > 0
	}
	wantLog(t, path, Options{While: running}, "b\nc\nd\ne\nf\ng\nh\n")
	if bytes, files := Size(path); files != 5 || bytes != uint64(8*len(record("a"))) {
		t.Errorf("the log takes %d bytes in %d files", bytes, files)
	}
}

func TestFollowingEndsWithItsContext(t *testing.T) {
	path := filepath.Join(t.TempDir(), "0.log")
	appendTo(t, path, "")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if err := Copy(ctx, new(bytes.Buffer), path, Options{While: func() bool { cancel(); return true }}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
