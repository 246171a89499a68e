package rootless

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
)

// RemoveAll is os.RemoveAll for a tree that containers have written to. Its
// files may belong to subordinate ids, and its directories may forbid their owner.
func RemoveAll(path string) error {
	err := os.RemoveAll(path)
	if !errors.Is(err, fs.ErrPermission) || os.Geteuid() == 0 {
		return err
	}
	ids := Granted()
	if err = remove(ids, path); errors.Is(err, ErrMapping) {
		err = remove(ids.Alone(), path)
	}
	if err != nil {
		return fmt.Errorf("%w; it holds files of ids that are not yours now, so remove it with: sudo rm -rf %q", err, path)
	}
	return nil
}

func remove(ids IDs, paths ...string) error {
	var complaint bytes.Buffer
	err := Run(&exec.Cmd{Path: self, Args: append([]string{removerName}, paths...), Stderr: &complaint}, ids)
	if err != nil && complaint.Len() > 0 {
		return errors.New(string(bytes.TrimSpace(complaint.Bytes())))
	}
	return err
}
