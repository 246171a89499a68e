// Package diskroom says how much room a disk has, and sets some aside for when it has none.
package diskroom

import (
	"errors"
	"fmt"
	"os"
	"syscall"
)

// Low is the free space below which a disk counts as full. The rest is for
// finishing what was begun, and for deleting things.
const Low = 16 << 20

// FullError is a disk with less than Low to spare.
type FullError struct {
	Path string
	Free int64
}

func (e FullError) Error() string {
	return fmt.Sprintf("no space left on the disk of %s: %d MiB are free and Coracle needs %d MiB; make room there, and work resumes",
		e.Path, e.Free>>20, Low>>20)
}

// Check returns a FullError if the disk that holds path is full.
func Check(path string) error {
	if free := Free(path); free < Low {
		return FullError{Path: path, Free: free}
	}
	return nil
}

// Exhausted says whether a write failed for want of room.
func Exhausted(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// Explain adds the remedy to an error that a full disk caused.
func Explain(err error) error {
	if !Exhausted(err) {
		return err
	}
	return fmt.Errorf("%w\nThe disk is full. Make room, as by removing images or clusters that you no longer need, and run the command again", err)
}

// SetAside makes sure that the first size bytes of a file can be written
// however full the disk gets, where the file system can promise that. It makes
// the file if need be, and changes neither its length nor its contents.
func SetAside(path string, size int64) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(allocate(file, size), file.Close())
}
