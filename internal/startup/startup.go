// Package startup makes every process of the program start with less work, and
// then let go of what only starting needed. Import it for that effect. It
// imports so little that it is among the first to be initialized.
package startup

import (
	"runtime"
	"runtime/debug"
	"time"
)

const (
	// startingGCPercent puts the first collection off from 4 MiB of heap to 32, which only the
	// control plane reaches while it starts. Much of what is allocated until then stays in use.
	// Any later, and the holes that garbage leaves between the live objects are never filled.
	startingGCPercent = 800
	// settleAfter is when a process that is still running has long since started.
	settleAfter = 3 * time.Second
)

func init() {
	usual := debug.SetGCPercent(startingGCPercent)
	runtime.AddCleanup(new([64]byte), func(percent int) { debug.SetGCPercent(percent) }, usual) // runs after the first collection
	time.AfterFunc(settleAfter, func() {
		runtime.GC() // pools are emptied, and stacks shrunk, over two collections
		debug.FreeOSMemory()
		releaseProgramPages()
	})
}
