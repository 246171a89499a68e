package main

import (
	"fmt"
	"os"
	"syscall"
)

func init() {
	add(map[string]command{
		// stat FILE... prints each one's owner, group and mode.
		"stat": func(args []string) error {
			for _, path := range args {
				info, err := os.Stat(path)
				if err != nil {
					return err
				}
				owner := info.Sys().(*syscall.Stat_t)
				fmt.Printf("%d:%d %o\n", owner.Uid, owner.Gid, owner.Mode&0o7777)
			}
			return nil
		},
		// link TARGET NAME
		"link": func(args []string) error { return os.Symlink(args[0], args[1]) },
	})
}
