package kubeconfig

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// ForVariable gives a path by which $KUBECONFIG can name a file. The variable is a list, with no
// way to escape its separator, so a path that has one gets a link in the user's cache directory.
func ForVariable(path string) (string, error) {
	if !splits(path) {
		return path, nil
	}
	link, err := linkTo(path)
	if err == nil {
		err = os.MkdirAll(filepath.Dir(link), 0o700)
	}
	if err == nil {
		err = os.Symlink(path, link)
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return "", fmt.Errorf("KUBECONFIG cannot name %s, which has a %q, and no link to it can be made: %w; give it with --kubeconfig", path, os.PathListSeparator, err)
	}
	return link, nil
}

// Unlink removes the link that ForVariable may have made.
func Unlink(path string) {
	if link, err := linkTo(path); err == nil {
		_ = os.Remove(link) // it is seldom there, and harmless if it stays
	}
}

func splits(path string) bool { return strings.ContainsRune(path, os.PathListSeparator) }

func linkTo(path string) (string, error) {
	cache, err := os.UserCacheDir()
	if err == nil && splits(cache) {
		err = fmt.Errorf("the cache directory %s has one too", cache)
	}
	sum := sha256.Sum256([]byte(path))
	return filepath.Join(cache, "coracle", fmt.Sprintf("kubeconfig-%x", sum[:12])), err
}
