package main

import (
	"bytes"
	"os"
	"strconv"
)

func init() {
	add(map[string]command{
		// burn MIB holds that much memory, writes as much to /tmp/ballast, makes /tmp/burning and uses a core for ever.
		"burn": func(args []string) error {
			size, err := strconv.Atoi(args[0])
			ballast := bytes.Repeat([]byte{1}, size<<20)
			if err == nil {
				err = os.WriteFile("/tmp/ballast", ballast, 0o644)
			}
			if err == nil {
				err = os.WriteFile("/tmp/burning", nil, 0o644)
			}
			for err == nil {
				ballast[0]++
			}
			return err
		},
	})
}
