// Package logs reads a container's log file, which is in CRI's format.
//
// cri-client has a reader too. When following, that one drops what was unread at
// a rotation, notices an exit a second late, and fails once inotify instances run out.
package logs

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"time"
)

// timestampFormat has a fixed width, so that lines stay aligned.
const timestampFormat = "2006-01-02T15:04:05.000000000Z07:00"

// Options choose a part of a log. The zero value chooses all of it.
type Options struct {
	// TailLines and LimitBytes are no limit if nil.
	TailLines, LimitBytes *int64
	Since                 time.Time
	Timestamps            bool
	// Stream is stdout or stderr, or empty for both.
	Stream string
	// While, if set, follows the log across rotations until it returns false and the log has been read.
	While func() bool
}

var errLimit = errors.New("the byte limit is reached")

// Copy writes what a container printed to w. As upstream does, it starts in the
// current file and leaves out those that were rotated away.
func Copy(ctx context.Context, w io.Writer, path string, options Options) error {
	file, err := open(path)
	if err != nil {
		return err
	}
	r := &reader{path: path, file: file, in: bufio.NewReaderSize(file, 32<<10), out: bufio.NewWriterSize(w, 32<<10), options: options}
	defer func() { _ = r.file.Close() }()
	if err = r.seek(); err == nil && options.While != nil {
		err = r.follow(ctx)
	} else if err == nil {
		err = r.drain(ctx)
	}
	if errors.Is(err, errLimit) {
		return r.out.Flush()
	}
	return err
}

type reader struct {
	path    string
	file    *os.File
	in      *bufio.Reader
	out     *bufio.Writer
	options Options

	// record is the part of a record that has been written so far.
	record []byte
	// midLine is set after a record that is only the start of a line.
	midLine bool
	written int64
}

// seek skips to the tail. Unless following, it also keeps later output from lengthening the answer.
func (r *reader) seek() error {
	info, err := r.file.Stat()
	if err != nil {
		return err
	}
	var start int64
	if r.options.TailLines != nil {
		if start, err = tailStart(r.file, info.Size(), *r.options.TailLines); err != nil {
			return err
		}
	}
	if r.options.While == nil {
		r.in.Reset(io.NewSectionReader(r.file, start, info.Size()-start))
	}
	_, err = r.file.Seek(start, io.SeekStart)
	return err
}

// tailStart finds where the last n whole records start.
func tailStart(file io.ReaderAt, size, n int64) (int64, error) {
	block := make([]byte, 32<<10)
	for end := size; end > 0; {
		start := max(end-int64(len(block)), 0)
		data := block[:end-start]
		if _, err := file.ReadAt(data, start); err != nil {
			return 0, err
		}
		for i := bytes.LastIndexByte(data, '\n'); i >= 0; i = bytes.LastIndexByte(data[:i], '\n') {
			if n--; n < 0 {
				return start + int64(i) + 1, nil
			}
		}
		end = start
	}
	return 0, nil
}

// drain copies the whole records up to the end of the file.
func (r *reader) drain(ctx context.Context) error {
	for ctx.Err() == nil {
		part, err := r.in.ReadSlice('\n')
		r.record = append(r.record, part...)
		switch {
		case err == io.EOF:
			return r.out.Flush()
		case err == nil:
			if err := r.print(r.record); err != nil {
				return err
			}
			r.record = r.record[:0]
		case !errors.Is(err, bufio.ErrBufferFull):
			return err
		}
	}
	return context.Cause(ctx)
}

// print writes the text of one record: TIME STREAM TAG TEXT. It skips what is not one, such as a power cut leaves.
func (r *reader) print(record []byte) error {
	stamp, rest, _ := bytes.Cut(record, []byte(" "))
	stream, rest, _ := bytes.Cut(rest, []byte(" "))
	tag, text, ok := bytes.Cut(rest, []byte(" "))
	var at time.Time
	if !ok || at.UnmarshalText(stamp) != nil || at.Before(r.options.Since) || r.options.Stream != "" && r.options.Stream != string(stream) {
		return nil
	}
	if r.options.Timestamps && !r.midLine {
		if err := r.write(at.AppendFormat(nil, timestampFormat+" ")); err != nil {
			return err
		}
	}
	if r.midLine = bytes.HasPrefix(tag, []byte("P")); r.midLine {
		text = text[:len(text)-1]
	}
	return r.write(text)
}

func (r *reader) write(text []byte) error {
	limit := r.options.LimitBytes
	if limit != nil {
		text = text[:min(int64(len(text)), *limit-r.written)]
	}
	n, err := r.out.Write(text)
	if r.written += int64(n); err == nil && limit != nil && r.written >= *limit {
		return errLimit
	}
	return err
}
