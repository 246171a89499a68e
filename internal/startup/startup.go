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
	// startingGCPercent puts the first collection off from 4 MiB of heap to 8, which a container's first process never
	// reaches. Any later, and the holes that garbage leaves between the live objects of the others are never filled.
	startingGCPercent = 200
	// A process that is still running has usually long since started at the first of these, and even on a crowded machine at the second.
	settleAfter, settleAgainAfter = 3 * time.Second, 20 * time.Second
)

func init() {
	usual := debug.SetGCPercent(startingGCPercent)
	runtime.AddCleanup(new([64]byte), func(percent int) { debug.SetGCPercent(percent) }, usual) // runs after the first collection
	time.AfterFunc(settleAfter, settle)
	time.AfterFunc(settleAgainAfter, settle) // pools are emptied, and stacks shrunk, over two collections
}

func settle() {
	debug.FreeOSMemory()
	releaseProgramPages()
}
