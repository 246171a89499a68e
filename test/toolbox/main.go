// Toolbox is the one program in the tests' image, which has no shell. It runs
// commands in order, parted by ";", and stops at the first that fails:
//
//	toolbox write /tmp/ready yes ; serve :8080
//
// It ends at once on SIGTERM, unless a command has said otherwise.
package main

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
)

// A command is given its arguments. Each file adds its own to commands.
type command func(args []string) error

var commands = map[string]command{}

func add(more map[string]command) { maps.Copy(commands, more) }

func main() {
	onTerm(func() { os.Exit(0) })
	for args := os.Args[1:]; len(args) > 0; {
		end := slices.Index(append(slices.Clone(args), ";"), ";")
		if err := run(args[:end]); err != nil {
			fmt.Fprintf(os.Stderr, "%s: %v\n", strings.Join(args[:end], " "), err)
			os.Exit(1)
		}
		args = args[min(end+1, len(args)):]
	}
}

func run(words []string) error {
	if len(words) == 0 || commands[words[0]] == nil {
		return fmt.Errorf("no such command; there are %s", strings.Join(slices.Sorted(maps.Keys(commands)), ", "))
	}
	return commands[words[0]](words[1:])
}
