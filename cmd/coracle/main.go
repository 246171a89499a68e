// Coracle is a Kubernetes-compatible orchestrator in one program.
package main

import (
	"os"

	"github.com/coracle/coracle/internal/cli"
	_ "github.com/coracle/coracle/internal/startup"
)

func main() {
	if cli.IsKubectl(os.Args[0]) {
		cli.Kubectl(os.Args[1:])
		return
	}
	os.Exit(cli.Main(os.Args[1:], cli.Streams{In: os.Stdin, Out: os.Stdout, Err: os.Stderr}))
}
