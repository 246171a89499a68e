package controller

import (
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
)

const (
	// orderPatience bounds the wait for an informer that has missed a change, as one that lists again does.
	// It is counted in short pauses, so that a stall of the whole process uses up only one.
	orderPatience            = 5 * time.Second
	firstPause, longestPause = 100 * time.Microsecond, 50 * time.Millisecond
)

// Ordered marks an informer whose kind's newest resource version is known. A loop hears of the changes
// of all such informers in the order in which they were written, whichever informer lags. So the
// scheduler knows of a cordon before it hears of a pod that was made afterwards.
func Ordered(informer cache.SharedIndexInformer, newest *atomic.Uint64) cache.SharedIndexInformer {
	return orderedInformer{informer, newest}
}

type orderedInformer struct {
	cache.SharedIndexInformer
	newest *atomic.Uint64
}

// GetStore carries the mark, since the library wraps an informer anew for each caller.
func (i orderedInformer) GetStore() cache.Store {
	return orderedStore{i.SharedIndexInformer.GetStore(), i.newest}
}

type orderedStore struct {
	cache.Store
	newest *atomic.Uint64
}

// order merges the changes of a loop's informers.
type order struct {
	streams []*stream
	// running is set once the first lists are in, which have no order. It is closed when the loop ends.
	running atomic.Pointer[<-chan struct{}]
}

// stream is how far a loop has followed one informer.
type stream struct {
	store orderedStore
	// handled is false if the loop only reads the informer's cache.
	handled bool
	// reached is a version up to which the loop knows of every change.
	reached atomic.Uint64

	mu sync.Mutex
	// moved is closed when reached grows. It is nil while nobody waits.
	moved chan struct{}
}

// add returns nil for an informer that is not Ordered.
func (o *order) add(informer cache.SharedInformer, handled bool) *stream {
	store, ordered := informer.GetStore().(orderedStore)
	if !ordered {
		return nil
	}
	s := &stream{store: store, handled: handled}
	o.streams = append(o.streams, s)
	return s
}

func (o *order) begin(done <-chan struct{}) {
	// A cache is ahead of its handlers, so it needs no wait of its own.
	o.streams = slices.DeleteFunc(slices.Clone(o.streams), func(s *stream) bool {
		return !s.handled && slices.ContainsFunc(o.streams, func(other *stream) bool { return other.handled && other.store.newest == s.store.newest })
	})
	for _, s := range o.streams {
		s.reach(s.cached())
	}
	o.running.Store(&done)
}

// inTurn calls handle once the other streams have had what was written before obj. It cannot
// deadlock, because a stream that waits counts as having reached all that is before its own change.
func (o *order) inTurn(own *stream, obj metav1.Object, handle func()) {
	version := parseVersion(obj.GetResourceVersion())
	if done := o.running.Load(); done != nil && version > 0 {
		own.reach(version - 1)
		for _, other := range o.streams {
			if newest := other.store.newest; newest != own.store.newest {
				other.await(min(newest.Load(), version-1), *done)
			}
		}
	}
	handle()
	own.reach(version)
}

func (s *stream) await(version uint64, done <-chan struct{}) {
	for waited := time.Duration(0); !s.has(version); {
		moved := s.next()
		if s.has(version) {
			return
		}
		pause := min(firstPause+waited/2, longestPause)
		select {
		case <-moved:
		case <-done:
			return
		case <-time.After(pause):
			if waited += pause; waited >= orderPatience {
				s.reach(s.store.newest.Load()) // or each change that queues behind this one would wait as long
			}
		}
	}
}

func (s *stream) has(version uint64) bool {
	return s.reached.Load() >= version || !s.handled && s.cached() >= version
}

func (s *stream) cached() uint64 { return parseVersion(s.store.LastStoreSyncResourceVersion()) }

func (s *stream) next() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.moved == nil {
		s.moved = make(chan struct{})
	}
	return s.moved
}

func (s *stream) reach(version uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if version <= s.reached.Load() {
		return
	}
	if s.reached.Store(version); s.moved != nil {
		close(s.moved)
		s.moved = nil
	}
}

// parseVersion gives 0, which nothing waits for, if there is no version.
func parseVersion(text string) uint64 {
	version, _ := strconv.ParseUint(text, 10, 64)
	return version
}
