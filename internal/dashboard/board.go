package dashboard

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"sync"
	"time"
)

// frame is the least time between two messages to a page, so that a busy cluster does not flood it.
const frame = 100 * time.Millisecond

// board holds what pages show, as JSON by key, and sends each page what has changed.
type board struct {
	mu    sync.Mutex
	items map[string]json.RawMessage
	pages map[*page]bool
	// opened has a value once a page has been opened.
	opened chan struct{}
}

// page is one browser's stream. A slow one skips the states in between, and holds up nobody.
type page struct {
	// unsent has nil for what is gone.
	unsent map[string]json.RawMessage
	wake   chan struct{}
}

func newBoard() *board {
	return &board{items: map[string]json.RawMessage{}, pages: map[*page]bool{}, opened: make(chan struct{}, 1)}
}

func (b *board) put(key string, item any) {
	data, err := json.Marshal(item)
	if err != nil {
		panic(err) // items hold only strings and finite numbers
	}
	b.set(key, data)
}

func (b *board) remove(key string) { b.set(key, nil) }

func (b *board) set(key string, data json.RawMessage) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if bytes.Equal(b.items[key], data) {
		return
	}
	if b.items[key] = data; data == nil {
		delete(b.items, key)
	}
	for p := range b.pages {
		p.unsent[key] = data
		signal(p.wake)
	}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (b *board) watched() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.pages) > 0
}

func (b *board) open() *page {
	b.mu.Lock()
	defer b.mu.Unlock()
	p := &page{unsent: maps.Clone(b.items), wake: make(chan struct{}, 1)}
	b.pages[p] = true
	signal(b.opened)
	return p
}

func (b *board) close(p *page) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.pages, p)
}

func (b *board) take(p *page) (changes map[string]json.RawMessage) {
	b.mu.Lock()
	defer b.mu.Unlock()
	changes, p.unsent = p.unsent, map[string]json.RawMessage{}
	return changes
}

// stream sends server-sent events: "all" with every item, and then "some" with those that changed.
func (b *board) stream(w http.ResponseWriter, r *http.Request) {
	p := b.open()
	defer b.close(p)
	w.Header().Set("Content-Type", "text/event-stream")
	for event := "all"; ; event = "some" {
		fmt.Fprintf(w, "retry: 1000\nevent: %s\ndata: ", event)
		err := json.NewEncoder(w).Encode(b.take(p))
		fmt.Fprintln(w)
		if err != nil || http.NewResponseController(w).Flush() != nil {
			return
		}
		time.Sleep(frame)
		select {
		case <-p.wake:
		case <-r.Context().Done():
			return
		}
	}
}
