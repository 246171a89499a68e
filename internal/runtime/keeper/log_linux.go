package keeper

import (
	"bytes"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

// maxLine is the length at which a line is split into partial entries, as containerd splits it.
const maxLine = 16 << 10

// LogLimits bounds each container's log. Zero means no limit.
type LogLimits struct {
	// Size is the number of bytes after which a new file is begun.
	Size int64
	// Files counts the current file too.
	Files int
}

// logFile is a container's log, in CRI's format.
type logFile struct {
	path   string
	limits func() *LogLimits

	mu      sync.Mutex
	file    *os.File
	size    int64
	failing bool
}

func openLog(path string, limits func() *LogLimits) (*logFile, error) {
	l := &logFile{path: path, limits: limits}
	return l, l.open()
}

func (l *logFile) open() error {
	if err := os.MkdirAll(filepath.Dir(l.path), 0o755); err != nil {
		return err
	}
	file, err := os.OpenFile(l.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o640)
	if err != nil {
		return err
	}
	l.close()
	l.file, l.size = file, 0
	return nil
}

func (l *logFile) close() { _ = l.file.Close() } // every write has been checked

// write drops what it cannot store, because a full disk must not stop the container.
func (l *logFile) write(entries []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var err error
	if limits := l.limits(); limits.Size > 0 && l.size >= limits.Size {
		err = l.rotate(limits.Files)
	}
	if err == nil {
		err = l.append(entries)
	}
	if err != nil && !l.failing {
		slog.Error("Dropping a container's output", "log", l.path, "err", err)
	}
	l.failing = err != nil
}

// append leaves no part of an entry behind, which would spoil the next.
func (l *logFile) append(entries []byte) error {
	written, err := l.file.Write(entries)
	whole := bytes.LastIndexByte(entries[:written], '\n') + 1
	l.size += int64(whole)
	if whole == written {
		return err
	}
	info, statErr := l.file.Stat()
	if statErr != nil {
		return errors.Join(err, statErr)
	}
	return errors.Join(err, l.file.Truncate(info.Size()-int64(written-whole)))
}

func (l *logFile) rotate(files int) error {
	err := os.Rename(l.path, l.path+time.Now().UTC().Format(".20060102-150405.000000000"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := l.open(); err != nil || files == 0 {
		return err
	}
	return removeRotated(l.path, files-1)
}

// removeRotated removes a log's earlier files, but for the newest few.
func removeRotated(path string, keep int) error {
	dir, name := filepath.Split(path)
	entries, err := os.ReadDir(dir)
	for i := len(entries) - 1; i >= 0; i-- {
		if strings.HasPrefix(entries[i].Name(), name+".") {
			if keep--; keep < 0 {
				err = errors.Join(err, os.Remove(filepath.Join(dir, entries[i].Name())))
			}
		}
	}
	return err
}

// RemoveLog removes all the files of an ended container's log.
func RemoveLog(path string) error {
	for _, err := range []error{removeRotated(path, 0), os.Remove(path)} {
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// logStream turns one stream's bytes into log entries.
type logStream struct {
	log  *logFile
	name string
	// pending is the start of a line whose end has not come.
	pending []byte
}

func (l *logFile) stream(name string) *logStream { return &logStream{log: l, name: name} }

// scratch holds the buffers in which entries are put together.
var scratch = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func (s *logStream) write(data []byte) {
	entries := scratch.Get().(*bytes.Buffer)
	defer scratch.Put(entries)
	entries.Reset()
	prefix := s.prefix()
	for line := range bytes.Lines(data) {
		if len(s.pending) > 0 {
			line, s.pending = append(s.pending, line...), nil
		}
		line, whole := bytes.CutSuffix(line, []byte("\n"))
		if whole {
			line = bytes.TrimSuffix(line, []byte("\r"))
		}
		for ; len(line) > maxLine; line = line[maxLine:] {
			addEntry(entries, prefix, "P ", line[:maxLine])
		}
		if whole {
			addEntry(entries, prefix, "F ", line)
		} else {
			s.pending = bytes.Clone(line)
		}
	}
	if entries.Len() > 0 {
		s.log.write(entries.Bytes())
	}
}

// flush logs a last line that has no end.
func (s *logStream) flush() {
	if len(s.pending) > 0 {
		var entry bytes.Buffer
		addEntry(&entry, s.prefix(), "P ", s.pending)
		s.log.write(entry.Bytes())
	}
}

func (s *logStream) prefix() string {
	return time.Now().UTC().Format(time.RFC3339Nano) + " " + s.name + " "
}

func addEntry(to *bytes.Buffer, prefix, tag string, text []byte) {
	to.WriteString(prefix)
	to.WriteString(tag)
	to.Write(text)
	to.WriteByte('\n')
}
