// Package layer turns a layer's tar stream into a lower directory for overlayfs.
//
// It takes two steps, so that an image's layers can arrive at the same time:
// Unpack needs only the stream, and Settle only the layers below.
package layer

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
	"golang.org/x/sys/unix"
)

const (
	whiteoutPrefix = ".wh."
	// metaPrefix starts the names of AUFS's own files. Only opaqueMarker means anything today.
	metaPrefix   = ".wh..wh."
	opaqueMarker = ".wh..wh..opq"
	// entryCost is charged for each entry, so that the size limit also bounds their number.
	entryCost = 512
	// maxPending bounds the memory of the directories and whiteouts that wait for Settle. Half a million fit.
	maxPending = 320 << 20
)

// Layer is an unpacked layer that has yet to be settled. Its paths start with
// a slash, are relative to root, and pass through no symbolic link.
type Layer struct {
	// Size is about how many bytes it takes.
	Size int64

	root string
	// dirs has each directory's header, or nil for one that entries only imply.
	// They are applied last, since filling a directory changes its time and may need more than its mode allows.
	dirs      map[string]*tar.Header
	whiteouts []string
	opaque    []string
	// room is what is left of maxPending.
	room   int
	buffer []byte
}

// Unpack writes a tar stream into the new directory root, and nowhere else:
// links are followed as if root were /. Nobody else may write there meanwhile.
// It calls charge with each entry's size before writing it, and stops on an error.
func Unpack(r io.Reader, root string, charge func(bytes int64) error) (*Layer, error) {
	return unpack(r, root, charge, maxPending)
}

func unpack(r io.Reader, root string, charge func(bytes int64) error, room int) (*Layer, error) {
	if err := os.Mkdir(root, 0o755); err != nil {
		return nil, err
	}
	l := &Layer{root: root, dirs: map[string]*tar.Header{"/": nil}, room: room, buffer: make([]byte, 128<<10)}
	archive := tar.NewReader(r)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return l, nil
		} else if err != nil {
			return nil, fmt.Errorf("it is corrupt or truncated: %w", err)
		}
		size := min(max(header.Size, 0), 1<<50) + entryCost
		l.Size += size
		if err = charge(size); err == nil {
			err = l.add(header, archive)
		}
		if err == nil && l.room < 0 {
			err = fmt.Errorf("the names and attributes of the layer's directories and whiteouts are over the limit of %d MiB", room>>20)
		}
		if err != nil {
			return nil, fmt.Errorf("entry %.200q: %w", header.Name, err)
		}
	}
}

func (l *Layer) add(header *tar.Header, content io.Reader) error {
	if header.Typeflag == tar.TypeXGlobalHeader {
		return nil
	}
	name, err := l.resolve(header.Name)
	if err != nil {
		return err
	}
	dir, base := path.Dir(name), path.Base(name)
	if err := l.makeDir(dir); err != nil {
		return err
	}
	switch hidden, isWhiteout := strings.CutPrefix(base, whiteoutPrefix); {
	case base == opaqueMarker:
		l.room -= entryCost + len(name)
		l.opaque = append(l.opaque, dir)
	case strings.HasPrefix(base, metaPrefix):
	case isWhiteout && (hidden == "" || hidden == "." || hidden == ".."):
		return errors.New("it is a whiteout of no file")
	case isWhiteout:
		l.room -= entryCost + len(name)
		l.whiteouts = append(l.whiteouts, path.Join(dir, hidden))
	case header.Typeflag == tar.TypeDir:
		return l.addDir(name, header)
	case name == "/":
		return errors.New("the root must be a directory")
	default:
		return l.addFile(name, header, content)
	}
	return nil
}

// resolve follows the links in all but the last part of an entry's name.
func (l *Layer) resolve(entry string) (string, error) {
	if relative := path.Clean(entry); relative == ".." || strings.HasPrefix(relative, "../") {
		return "", errors.New("it leads outside the layer")
	}
	if len(entry) > unix.PathMax {
		return "", unix.ENAMETOOLONG
	}
	name := path.Clean("/" + entry)
	if _, plain := l.dirs[path.Dir(name)]; plain {
		return name, nil
	}
	dir, err := securejoin.SecureJoin(l.root, path.Dir(name))
	return path.Join("/", strings.TrimPrefix(dir, l.root), path.Base(name)), err
}

func (l *Layer) onDisk(name string) string { return filepath.Join(l.root, name) }

func (l *Layer) makeDir(name string) error {
	if _, made := l.dirs[name]; made {
		return nil
	}
	if err := l.makeDir(path.Dir(name)); err != nil {
		return err
	}
	if err := os.Mkdir(l.onDisk(name), 0o755); err != nil {
		return err
	}
	l.room -= entryCost + len(name)
	l.dirs[name] = nil
	return nil
}

func (l *Layer) addDir(name string, header *tar.Header) error {
	if err := l.replacing(name, func() error { return l.makeDir(name) }); err != nil {
		return err
	}
	for key, value := range header.PAXRecords {
		l.room -= len(key) + len(value)
	}
	l.room -= len(header.Name) + len(header.Linkname)
	l.dirs[name] = header
	return nil
}

// replacing calls create, first removing an earlier entry of that name if there is one.
func (l *Layer) replacing(name string, create func() error) error {
	if err := create(); !errors.Is(err, fs.ErrExist) {
		return err
	}
	if _, isDir := l.dirs[name]; isDir {
		for dir := range l.dirs {
			if dir == name || strings.HasPrefix(dir, name+"/") {
				delete(l.dirs, dir)
			}
		}
	}
	if err := os.RemoveAll(l.onDisk(name)); err != nil {
		return err
	}
	return create()
}

func (l *Layer) addFile(name string, header *tar.Header, content io.Reader) error {
	file := l.onDisk(name)
	var create func() error
	switch header.Typeflag {
	case tar.TypeLink:
		return l.addHardLink(name, header.Linkname)
	case tar.TypeReg, tar.TypeGNUSparse, tar.TypeCont:
		create = func() error { return l.writeFile(file, content) }
	case tar.TypeSymlink:
		create = func() error { return os.Symlink(header.Linkname, file) }
	case tar.TypeFifo:
		create = func() error { return unix.Mkfifo(file, 0o600) }
	case tar.TypeChar, tar.TypeBlock:
		return nil // a container's devices come from the runtime, never from its image
	default:
		return fmt.Errorf("it has the unknown type %q", header.Typeflag)
	}
	if err := l.replacing(name, create); err != nil {
		return err
	}
	return setAttributes(file, header)
}

func (l *Layer) writeFile(file string, content io.Reader) error {
	out, err := os.OpenFile(file, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	// Hiding ReadFrom makes the copy use our buffer, not a new one for each file.
	_, err = io.CopyBuffer(struct{ io.Writer }{out}, content, l.buffer)
	return errors.Join(err, out.Close())
}

func (l *Layer) addHardLink(name, linkname string) error {
	target, err := l.resolve(linkname)
	if err == nil && target != name {
		err = l.replacing(name, func() error { return os.Link(l.onDisk(target), l.onDisk(name)) })
	}
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("it links to %q, which is not in its layer", linkname)
	}
	return err
}
