// Package filelock has locks that the kernel releases when their holder dies,
// so none is ever stale.
package filelock

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"
)

// Wait locks a directory that exists, and calls waiting once if someone else
// has it. Closing the result unlocks it.
func Wait(ctx context.Context, dir string, waiting func()) (*os.File, error) {
	file, err := openToLock(dir)
	if err != nil {
		return nil, err
	}
	for first := true; ; first = false {
		if locked, err := tryLock(file); err != nil {
			return nil, errors.Join(fmt.Errorf("lock %s: %w", dir, err), file.Close())
		} else if locked {
			return file, nil
		}
		if first {
			waiting()
		}
		select {
		case <-ctx.Done():
			return nil, errors.Join(context.Cause(ctx), file.Close())
		case <-time.After(10 * time.Millisecond):
		}
	}
}

// lifelong keeps the garbage collector from closing these claims.
var lifelong struct {
	sync.Mutex
	claims []*os.File
}

// ClaimForLife is Claim for a process that others wait for: only its end frees the path.
func ClaimForLife(path string) error {
	claim, err := Claim(path)
	if err == nil {
		KeepForLife(claim)
	}
	return err
}

// KeepForLife takes over a claim that the caller has.
func KeepForLife(claim *os.File) {
	lifelong.Lock()
	defer lifelong.Unlock()
	lifelong.claims = append(lifelong.claims, claim)
}
