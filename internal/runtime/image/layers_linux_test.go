package image

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/coracle/coracle/internal/linux/netns"
	it "github.com/coracle/coracle/internal/runtime/image/imagetest"
	"github.com/coracle/coracle/internal/testenv"
)

// mounted calls look with the image's root as the kernel merges it, in a mount namespace of its own.
func mounted(t *testing.T, image Image, look func(root string) error) {
	t.Helper()
	testenv.NeedRoot(t)
	root, bottom := t.TempDir(), t.TempDir()
	it.Check(t, netns.OnSpareThread(func() error {
		if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
			return err
		}
		if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
			return err
		}
		if err := unix.Mount("overlay", root, "overlay", 0, "lowerdir="+strings.Join(append(image.Layers, bottom), ":")); err != nil {
			return err
		}
		return look(root)
	}))
}

// files reads "a/ b=text c->target" as a directory, a file and a symbolic link.
func files(text string) (entries []it.Entry) {
	for _, word := range strings.Fields(text) {
		if name, target, ok := strings.Cut(word, "->"); ok {
			entries = append(entries, it.Link(tar.TypeSymlink, name, target))
		} else {
			name, content, _ := strings.Cut(word, "=")
			entries = append(entries, it.File(name, content))
		}
	}
	return entries
}

// tree writes a directory as files reads it.
func tree(root string) (string, error) {
	var words []string
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		name, text := strings.TrimPrefix(path, root+"/"), ""
		switch {
		case err != nil || path == root:
		case entry.IsDir():
			words = append(words, name+"/")
		case entry.Type() == fs.ModeSymlink:
			text, err = os.Readlink(path)
			words = append(words, name+"->"+text)
		default:
			var data []byte
			data, err = os.ReadFile(path)
			words = append(words, name+"="+string(data))
		}
		return err
	})
	return strings.Join(words, " "), err
}

func TestLayersMergeAsTheSpecificationSays(t *testing.T) {
	for name, c := range map[string]struct {
		layers []string
		want   string
	}{
		"no layers":            {nil, ""},
		"whiteout":             {[]string{"a=1 d/b=2 d/c=3", ".wh.a d/.wh.b"}, "d/ d/c=3"},
		"whiteout of a tree":   {[]string{"d/e/f=1 g=2", ".wh.d"}, "g=2"},
		"whiteout of nothing":  {[]string{"a=1", "new/.wh.x"}, "a=1 new/"},
		"whiteout and remake":  {[]string{"d/old=1", "d/new=2 .wh.d"}, "d/ d/new=2"},
		"remade later":         {[]string{"d/old=1", ".wh.d", "d/new=2"}, "d/ d/new=2"},
		"opaque":               {[]string{"d/a=1 d/s/b=2 e=3", "d/c=4", "d/s/k=5 d/.wh..wh..opq"}, "d/ d/s/ d/s/k=5 e=3"},
		"opaque root":          {[]string{"a=1 d/b=2", ".wh..wh..opq c=3"}, "c=3"},
		"opaque over a link":   {[]string{"real/a=1 d->real", "d/ d/.wh..wh..opq"}, "d/ real/ real/a=1"},
		"same layer twice":     {[]string{"a=1", "a=2", "a=1"}, "a=1"},
		"kinds change":         {[]string{"d/a=1 f=2", "d=3 f/b=4"}, "d=3 f/ f/b=4"},
		"later entry wins":     {[]string{"a=1 a=2 d/x=1 d=3 f=4 f/"}, "a=2 d=3 f/"},
		"through its own link": {[]string{"usr/lib/ lib->/usr/lib lib/x=1"}, "lib->/usr/lib usr/ usr/lib/ usr/lib/x=1"},
		"absolute and dotted":  {[]string{"./ /a=1 ./b/../c=2"}, "a=1 c=2"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var layers [][]it.Entry
			for _, text := range c.layers {
				layers = append(layers, files(text))
			}
			mounted(t, load(t, newStore(t), saved(t, it.Image(t, layers...))), func(root string) error {
				got, err := tree(root)
				if got != c.want {
					t.Errorf("got %q, want %q", got, c.want)
				}
				return err
			})
		})
	}
}

func TestAttributesSurvive(t *testing.T) {
	tmp, ping := it.File("tmp/", ""), it.File("ping", "x")
	tmp.Mode, tmp.Uid = 0o1777, 7
	ping.Mode, ping.Uid, ping.Gid = 0o4755, 5, 6
	ping.PAXRecords = map[string]string{"SCHILY.xattr.user.note": "kept", "SCHILY.xattr.trusted.overlay.redirect": "/etc"}
	image := load(t, newStore(t), saved(t, it.Image(t, []it.Entry{tmp, ping, it.Link(tar.TypeLink, "pong", "ping")}, files("tmp/x=1"))))
	got := map[string]string{}
	mounted(t, image, func(root string) error {
		for _, name := range []string{"tmp", "pong"} {
			info, err := os.Stat(filepath.Join(root, name))
			if err != nil {
				return err
			}
			got[name] = fmt.Sprint(info.Mode(), info.Sys().(*syscall.Stat_t).Uid, info.Sys().(*syscall.Stat_t).Gid)
		}
		return nil
	})
	names := make([]byte, 256)
	n, err := unix.Listxattr(filepath.Join(image.Layers[1], "ping"), names)
	it.Check(t, err)
	got["attributes"] = string(names[:n])
	if diff := cmp.Diff(map[string]string{"tmp": "dtrwxrwxrwx 7 0", "pong": "urwxr-xr-x 5 6", "attributes": "user.note\x00"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestNoEntryReachesOutsideItsLayer(t *testing.T) {
	outside := t.TempDir()
	victim, climb := filepath.Join(outside, "victim"), strings.Repeat("../", 20)+outside
	it.Check(t, os.WriteFile(victim, []byte("safe"), 0o600))
	for name, layers := range map[string][][]it.Entry{
		"dot dot":              {files(climb + "/victim=hit")},
		"absolute":             {files(victim + "=hit")},
		"absolute link":        {files("l->" + outside + " l/victim=hit l/new=hit")},
		"relative link":        {files("l->" + climb + " l/victim=hit")},
		"link, then file":      {files("l->" + victim + " l=hit")},
		"link, then directory": {files("l->" + outside + " l/ l/victim=hit")},
		"directory, then link": {files("d/ d/sub/ d->" + outside + " d/victim=hit d/sub/x=hit")},
		"link in lower layer":  {files("l->" + outside), files("l/victim=hit")},
		"whiteout":             {files("l/victim=x"), files("l/.wh.victim l/.wh..wh..opq l->" + outside)},
		"whiteout of parent":   {files("a=1"), files(".wh...")},
		"hard link":            {{it.Link(tar.TypeLink, "h", victim)}},
		"hard link by link":    {append(files("l->"+outside), it.Link(tar.TypeLink, "h", "l/victim"))},
	} {
		// Refusing the image and keeping the entry inside are both right.
		_, err := newStore(t).Load(t.Context(), bytes.NewReader(saved(t, it.Image(t, layers...))), LoadOptions{})
		got, treeErr := tree(outside)
		info, statErr := os.Stat(victim)
		if got != "victim=safe" || treeErr != nil || statErr != nil || info.Mode() != 0o600 || info.Sys().(*syscall.Stat_t).Nlink != 1 {
			t.Fatalf("%s (load: %v) left %q outside", name, err, got)
		}
	}
}
