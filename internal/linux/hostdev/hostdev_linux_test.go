package hostdev

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/coracle/coracle/internal/linux/netns"
	"github.com/coracle/coracle/internal/testenv"
)

func TestAClosedDirectoryHidesOnlyItsOwnDevices(t *testing.T) {
	testenv.NeedRoot(t)
	dir := t.TempDir()
	err := errors.Join(os.Chmod(filepath.Dir(dir), 0o755), os.Chmod(dir, 0o755), os.Mkdir(dir+"/closed", 0o700), os.Mkdir(dir+"/open", 0o755))
	for _, name := range []string{"closed/a", "open/b", "z"} {
		err = errors.Join(err, unix.Mknod(filepath.Join(dir, name), unix.S_IFCHR|0o666, int(unix.Mkdev(1, 3))))
	}
	err = errors.Join(err, netns.OnSpareThread(func() error {
		if err := unix.Setfsuid(65534); err != nil {
			return err
		}
		found, err := list(dir)
		if len(found) != 2 || found[0].Path != dir+"/open/b" || found[1].Path != dir+"/z" {
			t.Errorf("it finds %v", found)
		}
		return err
	}))
	if err != nil {
		t.Fatal(err)
	}
}
