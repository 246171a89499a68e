// Package pacing sets how often a busy process collects its garbage. Go's one ratio
// suits neither end: a small heap is collected many times a second, and a large one doubles.
package pacing

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"time"
)

const (
	// Whatever its budget, a busy process gets this much room for garbage, within those shares of its live heap.
	room                       = 256 << 20
	lowestPercent, mostPercent = 50, 400
	// It is busy from two collections within a look, until it allocates less than calmBytes between two looks.
	look      = 2 * time.Second
	calmBytes = 4 << 20
	// starting is left alone: room for garbage then would leave holes in the heap of a process that goes on to idle.
	starting = 3 * time.Second
	// largeHeap keeps huge pages, which round memory up, from a small cluster.
	largeHeap = 128 << 20
)

// Around paces the collector for as long as work runs, unless GOGC is set. It does not wake an idle process.
func (b Budget) Around(ctx context.Context, work func() error) error {
	ctx, stop := context.WithCancel(ctx)
	var pacing sync.WaitGroup
	defer pacing.Wait()
	defer stop()
	pacing.Go(func() { b.run(ctx) })
	return work()
}

func (b Budget) run(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	select {
	case <-ctx.Done():
	case <-time.After(starting):
	}
	var last time.Time
	for {
		collected := make(chan struct{})
		runtime.AddCleanup(new([64]byte), func(c chan struct{}) { close(c) }, collected)
		select {
		case <-ctx.Done():
			return
		case <-collected:
		}
		if live, _ := heap(); time.Since(last) < look || live > room {
			b.whileBusy(ctx)
			last = time.Time{}
		} else {
			last = time.Now()
		}
	}
}

func (b Budget) whileBusy(ctx context.Context) {
	live, allocated := heap()
	usual := debug.SetGCPercent(b.percent(live))
	var pages hugePages
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(look):
		}
		before := allocated
		if live, allocated = heap(); allocated-before < calmBytes {
			debug.SetGCPercent(usual)
			pages.stop()
			debug.FreeOSMemory()
			return
		}
		debug.SetGCPercent(b.percent(live))
		if live > largeHeap {
			pages.extend()
		}
	}
}

func (b Budget) percent(live uint64) int {
	garbage := max(uint64(b), live+room) - live
	return int(min(max(100*garbage/max(live, 1), lowestPercent), mostPercent))
}

// heap gives the bytes that the last collection found in use, and all that were ever allocated.
func heap() (live, allocated uint64) {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(samples)
	return samples[0].Value.Uint64(), samples[1].Value.Uint64()
}
