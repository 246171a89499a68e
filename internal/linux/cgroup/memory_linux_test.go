package cgroup

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestTheLowestLimitAboveAGroupCounts(t *testing.T) {
	top := t.TempDir()
	for dir, limit := range map[string]string{"a": "3000\n", "a/b": "2000\n", "a/b/own": "max\n", "a/b/other": "1000\n"} {
		dir = filepath.Join(top, dir)
		if err := errors.Join(os.MkdirAll(dir, 0o700), os.WriteFile(filepath.Join(dir, "memory.max"), []byte(limit), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	if got := lowestLimit(top, filepath.Join(top, "a/b/own"), "memory.max"); got != 2000 {
		t.Errorf("the limit is %d, not 2000", got)
	}
}
