package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"
)

func init() {
	add(map[string]command{
		// readlink FILE
		"readlink": func(args []string) error {
			target, err := os.Readlink(args[0])
			return errors.Join(err, say(target))
		},
		// background WORDS... starts another toolbox, and leaves it running.
		"background": background,
	})
}

// background returns once ps shows the child's words. Start can return while exec is still setting them.
func background(args []string) error {
	child := exec.Command(os.Args[0], args...)
	if err := child.Start(); err != nil {
		return err
	}
	want := strings.Join(child.Args, "\x00") + "\x00"
	for range 60_000 {
		if shown, err := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", child.Process.Pid)); err != nil || string(shown) == want {
			return err
		}
		time.Sleep(time.Millisecond)
	}
	return errors.New("the child never showed its words")
}
