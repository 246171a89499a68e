package agent

import (
	"context"
	"sync"
	"time"
)

// group owns an agent's goroutines. Those asked for before run wait for it,
// and those asked for after its end never start.
type group struct {
	mu      sync.Mutex
	ctx     context.Context
	ended   bool
	held    []func(context.Context)
	running sync.WaitGroup
}

func (g *group) spawn(task func(context.Context)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch ctx := g.ctx; {
	case ctx == nil:
		g.held = append(g.held, task)
	case !g.ended:
		g.running.Go(func() { task(ctx) })
	}
}

// run returns once ctx and every task have ended.
func (g *group) run(ctx context.Context) {
	g.mu.Lock()
	held := g.held
	g.ctx, g.held = ctx, nil
	g.mu.Unlock()
	for _, task := range held {
		g.spawn(task)
	}
	<-ctx.Done()
	g.mu.Lock()
	g.ended = true
	g.mu.Unlock()
	g.running.Wait()
}

// mailbox runs functions one at a time, on a goroutine that exists only while there are any.
type mailbox struct {
	mu       sync.Mutex
	letters  []func()
	draining bool
}

// post says whether the caller has to start draining.
func (m *mailbox) post(letter func()) (first bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.letters = append(m.letters, letter)
	first, m.draining = !m.draining, true
	return first
}

// take returns all that has been posted. When that is nothing, the draining is over.
func (m *mailbox) take() []func() {
	m.mu.Lock()
	defer m.mu.Unlock()
	letters := m.letters
	m.letters, m.draining = nil, len(letters) > 0
	return letters
}

// await says whether done was closed before the limit and the end of ctx.
func await(ctx context.Context, done <-chan struct{}, limit time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	select {
	case <-done:
		return true
	case <-ctx.Done():
		return false
	}
}
