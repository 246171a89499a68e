package supervisor

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/coracle/coracle/internal/cluster/spec"
)

// logLimit is the size past which a part's log is set aside.
const logLimit = 10 << 20

// OpenLog opens a part's log for appending.
func OpenLog(path string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
}

// TrimLogs moves the end of each full log to NAME.log.1, and empties the log. A
// part appends straight to its file, so that its last words outlive any other process.
func TrimLogs(dir spec.Dir) error {
	logs := filepath.Dir(dir.Log(spec.Supervisor))
	entries, err := os.ReadDir(logs)
	for _, entry := range entries {
		if info, gone := entry.Info(); gone == nil && info.Size() > logLimit && filepath.Ext(entry.Name()) == ".log" {
			path := filepath.Join(logs, entry.Name())
			// On a full disk the copy fails, and the log is emptied all the same.
			err = errors.Join(err, copyEnd(path, path+".1"), os.Truncate(path, 0))
		}
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("set a full log aside: %w", err)
	}
	return nil
}

func copyEnd(source, target string) error {
	from, err := os.Open(source)
	if err != nil {
		return err
	}
	defer from.Close()
	if _, err := from.Seek(-logLimit, io.SeekEnd); err != nil {
		return err
	}
	to, err := os.OpenFile(target, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	return errors.Join(err, to.Close())
}
