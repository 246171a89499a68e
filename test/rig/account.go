package rig

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"testing"

	"github.com/coracle/coracle/internal/testenv"
)

// The ordinary users that tests drop to from root.
const (
	// ManyIDs has subordinate ids. .ci/tools makes it.
	ManyIDs = "coracle-test"
	// OneID has none.
	OneID = "nobody"
)

// account is an ordinary user with a directory that they can reach.
type account struct {
	name     string
	uid, gid int
	dir      string
}

// own has the user run cmd.
func (a *account) own(cmd *exec.Cmd) {
	cmd.Dir, cmd.Env = a.dir, append(cmd.Env, "HOME="+a.dir, "USER="+a.name, "XDG_CACHE_HOME=", "DOCKER_CONFIG=")
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(a.uid), Gid: uint32(a.gid)}}
}

// NewAs is New for a cluster whose commands an ordinary user runs, in a home of its own.
func NewAs(t testing.TB, name string) *Cluster {
	t.Helper()
	testenv.NeedRoot(t)
	if name == ManyIDs {
		testenv.NeedProgram(t, "newuidmap")
	}
	found, err := user.Lookup(name)
	if err != nil {
		testenv.Lacks(t, "the user "+name+", which .ci/tools makes")
	}
	as := &account{name: name}
	as.uid, _ = strconv.Atoi(found.Uid) // on Linux both are numbers
	as.gid, _ = strconv.Atoi(found.Gid)
	ToolboxArchive(t)
	Program(t)
	public := must(t, makePublic)
	as.dir = must(t, func() (string, error) { return os.MkdirTemp(public, "user-") })
	if err := os.Chown(as.dir, as.uid, as.gid); err != nil {
		t.Fatal(err)
	}
	c := named(t, &Cluster{Program: filepath.Join(public, "coracle"), as: as})
	c.Run(t, "coracle", "image", "load", filepath.Join(public, "toolbox.tar"))
	return c
}

// WriteFile writes a file as the user who runs the cluster's commands.
func (c *Cluster) WriteFile(t testing.TB, path, text string) {
	t.Helper()
	err := os.WriteFile(path, []byte(text), 0o600)
	if err == nil && c.as != nil {
		err = os.Chown(path, c.as.uid, c.as.gid)
	}
	if err != nil {
		t.Fatal(err)
	}
}

// makePublic copies the program and the image to where any user can read them.
var makePublic = sync.OnceValues(func() (string, error) {
	program, _ := buildProgram()
	archive, _ := buildToolbox()
	dir := filepath.Join(scratch, "public")
	return dir, errors.Join(os.Mkdir(dir, 0o755), os.Chmod(dir, 0o755), os.Chmod(scratch, 0o711),
		copyForAll(program, filepath.Join(dir, "coracle")), copyForAll(archive, filepath.Join(dir, "toolbox.tar")))
})

func copyForAll(source, target string) error {
	from, err := os.Open(source)
	if err != nil {
		return err
	}
	defer from.Close()
	// A child forked meanwhile would hold the copy open for writing, and nobody could run it.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	to, err := os.Create(target)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	return errors.Join(err, to.Chmod(0o755), to.Close())
}
