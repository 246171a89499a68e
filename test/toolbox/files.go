package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"
)

func init() {
	add(map[string]command{
		// cat [FILE]
		"cat": func(args []string) (err error) {
			from := os.Stdin
			if len(args) > 0 {
				if from, err = os.Open(args[0]); err != nil {
					return err
				}
				defer from.Close()
			}
			_, err = io.Copy(os.Stdout, from)
			return err
		},
		// write FILE WORDS...
		"write": func(args []string) error { return os.WriteFile(args[0], []byte(strings.Join(args[1:], " ")), 0o644) },
		// rm FILE
		"rm": func(args []string) error { return os.Remove(args[0]) },
		// ls DIR
		"ls": func(args []string) error {
			entries, err := os.ReadDir(args[0])
			for _, entry := range entries {
				fmt.Println(entry.Name())
			}
			return err
		},
		// await FILE
		"await": func(args []string) error {
			for _, err := os.Stat(args[0]); err != nil; _, err = os.Stat(args[0]) {
				time.Sleep(20 * time.Millisecond)
			}
			return nil
		},
	})
}
