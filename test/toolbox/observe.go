package main

import (
	"errors"
	"os"
	"os/exec"
)

func init() {
	add(map[string]command{
		// readlink FILE
		"readlink": func(args []string) error {
			target, err := os.Readlink(args[0])
			return errors.Join(err, say(target))
		},
		// background WORDS... starts another toolbox, and leaves it running.
		"background": func(args []string) error { return exec.Command(os.Args[0], args...).Start() },
	})
}
