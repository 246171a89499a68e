package keeper

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/linux/unixsock"
	"github.com/coracle/coracle/internal/runtime/launch"
)

func newLog(t *testing.T, path string, limits LogLimits) *logFile {
	log, err := openLog(path, func() *LogLimits { return &limits })
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(log.close)
	return log
}

// entries returns a log file's entries without their times.
func entries(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return regexp.MustCompile(`(?m)^\d{4}-\d\d-\d\dT[\d:.]+Z `).ReplaceAllString(string(data), "")
}

func TestOutputBecomesLogEntries(t *testing.T) {
	path := filepath.Join(t.TempDir(), "app", "0.log")
	log := newLog(t, path, LogLimits{})
	stdout, stderr, long := log.stream("stdout"), log.stream("stderr"), strings.Repeat("x", maxLine)
	stdout.write([]byte("one\n\ntw"))
	stderr.write([]byte("oops\n"))
	stdout.write([]byte("o\r"))
	stdout.write([]byte("\n" + long + "\n" + long))
	stdout.write([]byte("y\nno end"))
	stdout.flush()
	stderr.flush()
	want := "stdout F one\nstdout F \nstderr F oops\nstdout F two\nstdout F LONG\nstdout P LONG\nstdout F y\nstdout P no end\n"
	if got := strings.ReplaceAll(entries(t, path), long, "LONG"); got != want {
		t.Errorf("the log is\n%s\nwant\n%s", got, want)
	}
}

func TestLogsRotateAndAreRemovedWithoutTouchingOthers(t *testing.T) {
	dir := t.TempDir()
	newLog(t, filepath.Join(dir, "10.log"), LogLimits{})
	stream := newLog(t, filepath.Join(dir, "1.log"), LogLimits{Size: 1, Files: 3}).stream("stdout")
	for i := range 10 {
		stream.write(fmt.Appendln(nil, i))
	}
	var got string
	files, _ := filepath.Glob(filepath.Join(dir, "1.log*"))
	for _, file := range files {
		got += entries(t, file)
	}
	if want := "stdout F 9\nstdout F 7\nstdout F 8\n"; got != want {
		t.Errorf("the current file and the earlier ones hold\n%swant\n%s", got, want)
	}
	for range 2 {
		if err := RemoveLog(filepath.Join(dir, "1.log")); err != nil {
			t.Fatal(err)
		}
	}
	if left, _ := os.ReadDir(dir); len(left) != 1 || left[0].Name() != "10.log" {
		t.Errorf("what is left is %v", left)
	}
}

func TestAStartThatANewAgentsWatchOvertookIsRefused(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	client := Client{Layout: launch.Layout{Node: spec.NodeDir(t.TempDir())}}
	check(os.MkdirAll(filepath.Dir(client.Layout.Socket()), 0o700))
	go func() { _ = Run(t.Context(), client.Layout.Node) }()
	watch := func() {
		w, err := client.Watch(t.Context())
		check(err)
		check(w.Close())
	}
	watch()
	old, err := unixsock.Dial(t.Context(), client.Layout.Socket())
	check(err)
	defer old.Close()
	watch()
	late, err := newPeer(old).call(request{Op: opStart, ID: "c"})
	check(err)
	current, err := client.Start(t.Context(), "c") // it has no spec
	check(err)
	if !strings.Contains(late.State.StartError, "replaced") || !strings.Contains(current.StartError, "no such file") {
		t.Errorf("the old agent's start gave %q, and the new one's %q", late.State.StartError, current.StartError)
	}
}

func TestATornStateSpoilsNeitherTheLastNorTheNext(t *testing.T) {
	layout := launch.Layout{Node: spec.NodeDir(t.TempDir())}
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	want := func(want State) {
		t.Helper()
		if got, err := Recorded(layout, "c"); got != want || err != nil {
			t.Fatalf("the state is %+v, error %v; want %+v", got, err, want)
		}
	}
	check(os.MkdirAll(layout.Kept("c"), 0o700))
	want(State{})
	started, ended := State{ID: "c", StartedAt: 1}, State{ID: "c", StartedAt: 1, FinishedAt: 2, ExitCode: 3}
	check(Record(layout, started))
	check(Record(layout, ended))
	info, err := os.Stat(statePath(layout, "c"))
	check(err)
	check(os.Truncate(statePath(layout, "c"), info.Size()-1))
	want(started)
	check(Record(layout, ended))
	want(ended)
}
