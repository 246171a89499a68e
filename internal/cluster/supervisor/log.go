package supervisor

import (
	"fmt"
	"os"
	"path/filepath"
)

// logLimit is the size past which a part's log is set aside when the part starts.
const logLimit = 10 << 20

// OpenLog opens a part's log for appending.
func OpenLog(path string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	if info, err := os.Stat(path); err == nil && info.Size() > logLimit {
		if err := os.Rename(path, path+".1"); err != nil {
			return nil, fmt.Errorf("set a full log aside: %w", err)
		}
	}
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
}
