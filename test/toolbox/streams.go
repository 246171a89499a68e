package main

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/term"
)

func init() {
	add(map[string]command{
		"complain": func(args []string) error {
			_, err := fmt.Fprintln(os.Stderr, strings.Join(args, " "))
			return err
		},
		// count N prints N numbered lines of a kilobyte each.
		"count": func(args []string) error {
			n, err := strconv.Atoi(args[0])
			out := bufio.NewWriter(os.Stdout)
			for i := range n {
				_, _ = fmt.Fprintf(out, "%-1023d\n", i) // Flush returns the error
			}
			return errors.Join(err, out.Flush())
		},
		// line answers one line of input.
		"line": func([]string) error {
			line, err := bufio.NewReader(os.Stdin).ReadString('\n')
			return errors.Join(err, say("heard "+strings.TrimSpace(line)))
		},
		// await-size WIDTHxHEIGHT waits until the terminal has that size.
		"await-size": func(args []string) error {
			for ; ; time.Sleep(10 * time.Millisecond) {
				width, height, err := term.GetSize(0)
				if err != nil || fmt.Sprintf("%dx%d", width, height) == args[0] {
					return errors.Join(err, say(args[0]))
				}
			}
		},
		// tar SCRIPT ARGS... is as much of tar as `kubectl cp` of one file needs, for a script that starts with "#!/bin/toolbox tar".
		"tar": func(args []string) error {
			if slices.Contains(args, "cf") {
				return pack(args[len(args)-1])
			}
			return unpack(args[len(args)-1])
		},
	})
}

func pack(path string) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	archive := tar.NewWriter(os.Stdout)
	if err = archive.WriteHeader(&tar.Header{Name: strings.TrimPrefix(path, "/"), Mode: 0o644, Size: int64(len(data))}); err == nil {
		_, err = archive.Write(data)
	}
	return errors.Join(err, archive.Close())
}

func unpack(dir string) error {
	archive := tar.NewReader(os.Stdin)
	header, err := archive.Next()
	if err != nil {
		return err
	}
	data, err := io.ReadAll(archive)
	_, rest := io.Copy(io.Discard, os.Stdin)
	return errors.Join(err, rest, os.WriteFile(filepath.Join(dir, filepath.Base(header.Name)), data, 0o644))
}
