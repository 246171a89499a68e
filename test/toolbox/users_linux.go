package main

import "syscall"

func init() {
	// become ID switches user, as nginx's workers do.
	add(map[string]command{"become": withNumber(func(id int, _ []string) error { return syscall.Setuid(id) })})
}
