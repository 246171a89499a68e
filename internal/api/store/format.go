package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/coracle/coracle/internal/atomicfile"
	"github.com/coracle/coracle/internal/stateformat"
)

// format is the version of an embedded store: its files, and the keys and encodings of its objects.
const format = 1

// formatFile is written once the store has first opened. It lies beside the
// directory, so that a directory that has been lost is not taken for a new store.
func formatFile(dir string) string { return filepath.Clean(dir) + ".format" }

// readFormat says whether the store has been opened before.
func readFormat(dir string) (used bool, err error) {
	data, err := os.ReadFile(formatFile(dir))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	switch found, err := strconv.Atoi(strings.TrimSpace(string(data))); {
	case err != nil || found < 1:
		return false, fmt.Errorf("%s is damaged: it does not hold a format version; if no newer Coracle has run this cluster, delete that file", formatFile(dir))
	case found > format:
		return false, stateformat.Newer("it", found, format)
	}
	return true, nil
}

func writeFormat(dir string) error {
	return atomicfile.Write(formatFile(dir), fmt.Appendln(nil, format), 0o600)
}
