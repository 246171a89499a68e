package filelock

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/windows"
)

// Windows keeps others from reading locked bytes, so these lie past the file's contents.
const (
	ownerByte = 1 << 20
	// announcedByte is locked once the file holds the owner's process id.
	announcedByte = ownerByte + 1
)

// openToLock uses a file in the directory, since Windows locks only files.
func openToLock(dir string) (*os.File, error) {
	return os.OpenFile(filepath.Join(dir, ".coracle.lock"), os.O_RDWR|os.O_CREATE, 0o600)
}

func lockByte(file *os.File, offset, flags uint32) error {
	return windows.LockFileEx(windows.Handle(file.Fd()), flags, 0, 1, 0, &windows.Overlapped{Offset: offset})
}

func tryByte(file *os.File, offset, flags uint32) (locked bool, err error) {
	if err = lockByte(file, offset, flags|windows.LOCKFILE_FAIL_IMMEDIATELY); errors.Is(err, windows.ERROR_LOCK_VIOLATION) {
		return false, nil
	}
	return err == nil, err
}

func tryLock(file *os.File) (locked bool, err error) {
	return tryByte(file, ownerByte, windows.LOCKFILE_EXCLUSIVE_LOCK)
}

// Claim marks path as held by this process, until it ends or closes the result.
func Claim(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := claim(file); err != nil {
		return nil, errors.Join(fmt.Errorf("lock %s: %w", path, err), file.Close())
	}
	return file, nil
}

func claim(file *os.File) error {
	if locked, err := tryLock(file); err != nil {
		return err
	} else if !locked {
		return windows.ERROR_LOCK_VIOLATION
	}
	if err := file.Truncate(0); err != nil {
		return err
	}
	if _, err := file.WriteString(strconv.Itoa(os.Getpid())); err != nil {
		return err
	}
	return lockByte(file, announcedByte, windows.LOCKFILE_EXCLUSIVE_LOCK) // waits for a Claimant that is looking
}

// Claimant says who has claimed path. The stored id counts only while its lock is held.
func Claimant(path string) (pid int, claimed bool, err error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, false, nil
	} else if err != nil {
		return 0, false, err
	}
	defer file.Close()
	if free, err := tryByte(file, announcedByte, 0); err != nil {
		return 0, false, fmt.Errorf("look at the lock on %s: %w", path, err)
	} else if free {
		return 0, false, nil
	}
	text, err := io.ReadAll(file)
	if err == nil {
		pid, err = strconv.Atoi(string(text))
	}
	return pid, true, err
}
