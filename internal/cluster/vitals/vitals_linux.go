// Package vitals has each of a cluster's processes write its goroutines and its
// heap size to its log on a signal, for one that hangs or grows.
//
// It loads before the Kubernetes packages, and so does without runtime/pprof.
package vitals

import (
	"log"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/coracle/coracle/internal/cluster/spec"
)

// Signal asks for a report. The process goes on.
const Signal = syscall.SIGUSR2

// mostStacks bounds the stacks of one report, in bytes.
const mostStacks = 2 << 20

func init() {
	if len(os.Args) < 2 || os.Args[1] != spec.PartCommand {
		return
	}
	asked := make(chan os.Signal, 1)
	signal.Notify(asked, Signal)
	go func() {
		for range asked {
			report()
		}
	}()
}

func report() {
	var memory runtime.MemStats
	runtime.GC()
	runtime.GC() // pools are emptied by the second
	runtime.ReadMemStats(&memory)
	stacks := make([]byte, mostStacks)
	log.Printf("%s\n%d goroutines, %d bytes of live heap", stacks[:runtime.Stack(stacks, true)], runtime.NumGoroutine(), memory.HeapAlloc)
}
