package main

import (
	"os/exec"
	"syscall"
)

func init() {
	add(map[string]command{
		// become ID switches user, as nginx's workers do.
		"become": withNumber(func(id int, _ []string) error { return syscall.Setuid(id) }),
		// detach WORDS... leaves another toolbox running in a session of its own.
		"detach": func(args []string) error {
			cmd := exec.Command("/bin/toolbox", args...)
			cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
			return cmd.Start()
		},
	})
}
