// Package testenv holds what tests ask of the machine that they run on.
package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"testing"
	"time"
)

// Patience is how long a test waits for a condition. Only a failing test waits it out.
// CORACLE_TEST_SLOWDOWN multiplies it, for an emulated machine.
var Patience = 2 * time.Minute * slowdown()

func slowdown() time.Duration {
	text := os.Getenv("CORACLE_TEST_SLOWDOWN")
	times, err := strconv.Atoi(text)
	if text != "" && (err != nil || times < 1) {
		panic(fmt.Sprintf("CORACLE_TEST_SLOWDOWN is a whole number from 1, not %q", text))
	}
	return time.Duration(max(times, 1))
}

// NeedRoot skips the test unless it runs as root.
func NeedRoot(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		Lacks(t, "root")
	}
}

// NeedProgram returns the program's path, and skips the test if it is not installed.
func NeedProgram(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Lacks(t, name+" on PATH")
	}
	return path
}

// Lacks skips the test for want of something. It fails in CI, which installs everything, so that no test is left out there.
func Lacks(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("this test needs %s", what)
	}
	fmt.Fprintf(os.Stderr, "SKIPPED %s: it needs %s\n", t.Name(), what)
	t.Skipf("needs %s", what)
}

// Eventually waits until check returns nil, and fails the test with check's last error if it never does.
func Eventually(t testing.TB, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("waiting until %s: %v", what, err)
		}
		time.Sleep(pause)
	}
}
