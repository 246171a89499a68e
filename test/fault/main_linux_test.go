// Package fault breaks clusters of the real program, and checks what survives. See docs/recovery.md.
package fault

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/coracle/coracle/test/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		check(t, err)
		return value
	}
}

// unless is an error, for testenv.Eventually, unless the condition holds.
func unless(holds bool, format string, args ...any) error {
	if holds {
		return nil
	}
	return fmt.Errorf(format, args...)
}

// wantError wants an error that has each phrase, and no stack trace.
func wantError(t *testing.T, err error, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) || strings.Contains(err.Error(), "goroutine") {
			t.Errorf("got %v, want a plain error with %q", err, phrase)
			return
		}
	}
}

func fails(c *rig.Cluster, words ...string) error {
	_, err := c.Try(words...)
	return err
}
