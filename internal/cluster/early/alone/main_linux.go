// Alone is the parts that take over while the program loads, without the rest of it: the
// supervisor, the keeper and a container's first process. A release carries it, since it
// starts in a fifth of the time, and each container pays for one start.
package main

import (
	"log"

	_ "github.com/coracle/coracle/internal/cluster/early"
	_ "github.com/coracle/coracle/internal/runtime/container/initproc"
	_ "github.com/coracle/coracle/internal/startup"
)

func main() { log.Fatal("this is a part of a Coracle cluster, which starts it itself") }
