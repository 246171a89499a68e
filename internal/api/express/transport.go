package express

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
)

// Shortcut answers clients in this process on their own goroutines.
type Shortcut struct {
	lane    *Lane
	serving context.Context
}

// Shortcut makes one whose requests end when serving does.
func (l *Lane) Shortcut(serving context.Context) Shortcut { return Shortcut{l, serving} }

// Try is an http.RoundTripper for the requests that can take the short way. It leaves the others untouched.
func (s Shortcut) Try(r *http.Request) (response *http.Response, taken bool, err error) {
	info := s.lane.match(r)
	if info == nil || s.serving.Err() != nil || r.Context().Err() != nil {
		return nil, false, nil
	}
	defer r.Body.Close()
	// The client's context may be that of another request, whose values must not become this one's.
	ctx, cancel := context.WithCancel(s.serving)
	defer cancel()
	defer context.AfterFunc(r.Context(), cancel)()
	defer func() {
		if cause := recover(); cause != nil { // the chain has logged it
			response, taken, err = nil, true, fmt.Errorf("%s %s: %v", r.Method, r.URL.Path, cause)
		}
	}()
	inner, w := r.WithContext(ctx), &recorder{header: http.Header{}, code: http.StatusOK}
	inner.Header, inner.RequestURI = r.Header.Clone(), r.URL.RequestURI()
	s.lane.serveShort(w, inner, info)
	if err := r.Context().Err(); err != nil {
		return nil, true, err
	}
	return &http.Response{StatusCode: w.code, Header: w.header, Body: io.NopCloser(&w.Buffer), ContentLength: int64(w.Len()), Request: r}, true, nil
}

// recorder keeps an answer in memory.
type recorder struct {
	bytes.Buffer
	header http.Header
	code   int
}

func (r *recorder) Header() http.Header  { return r.header }
func (r *recorder) WriteHeader(code int) { r.code = code }
