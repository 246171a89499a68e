// Coracle is a Kubernetes-compatible orchestrator in one program.
package main

import (
	"os"

	"github.com/coracle/coracle/internal/cli"
	_ "github.com/coracle/coracle/internal/startup"
)

func main() {
	os.Exit(cli.Main(os.Args[1:], cli.Streams{In: os.Stdin, Out: os.Stdout, Err: os.Stderr}))
}
