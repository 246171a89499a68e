package main

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

func init() {
	add(map[string]command{
		// eat MEBIBYTES
		"eat": withNumber(func(mebibytes int, _ []string) error {
			_, err := unix.Mmap(-1, 0, mebibytes<<20, unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_POPULATE)
			return err
		}),
		// fill MEBIBYTES FILE
		"fill": withNumber(func(mebibytes int, args []string) error {
			data := make([]byte, mebibytes<<20)
			_, _ = rand.Read(data) // it never fails
			return os.WriteFile(args[0], data, 0o644)
		}),
		// spawn COUNT leaves that many zombies, or says how many it could.
		"spawn": withNumber(func(count int, _ []string) error {
			for i := range count {
				pid, _, errno := syscall.RawSyscall(unix.SYS_CLONE, uintptr(unix.SIGCHLD), 0, 0)
				if errno != 0 {
					return say(fmt.Sprintf("stopped at %d: %v", i, errno))
				}
				if pid == 0 {
					_, _, _ = syscall.RawSyscall(unix.SYS_EXIT_GROUP, 0, 0, 0)
				}
			}
			return nil
		}),
		// unshare changes nothing, but the default seccomp profile refuses it.
		"unshare": func([]string) error { return unix.Unshare(0) },
		// mknod FILE makes and opens /dev/kmsg's device.
		"mknod": func(args []string) error {
			if err := unix.Mknod(args[0], unix.S_IFCHR|0o600, int(unix.Mkdev(1, 11))); err != nil {
				return err
			}
			_, err := unix.Open(args[0], unix.O_WRONLY, 0)
			return err
		},
		// mount DIR
		"mount": func(args []string) error {
			return errors.Join(os.Mkdir(args[0], 0o755), unix.Mount("tmpfs", args[0], "tmpfs", 0, ""))
		},
		"terminal-size": func([]string) error {
			size, err := unix.IoctlGetWinsize(0, unix.TIOCGWINSZ)
			fmt.Printf("%dx%d\n", size.Col, size.Row)
			return err
		},
		// read takes one line of input.
		"read": func([]string) error {
			var word string
			_, err := fmt.Scanln(&word)
			return err
		},
		"ps": func([]string) error {
			files, err := filepath.Glob("/proc/[0-9]*/cmdline")
			for _, file := range files {
				line, _ := os.ReadFile(file) // it may have ended
				fmt.Printf("%s %s\n", strings.Split(file, "/")[2], bytes.TrimSpace(bytes.ReplaceAll(line, []byte{0}, []byte(" "))))
			}
			return err
		},
		// limits prints the container's memory limit and CPU quota, on either cgroup version.
		"limits": func([]string) error {
			for _, file := range []string{"memory.max", "cpu.max", "memory/memory.limit_in_bytes", "cpu/cpu.cfs_quota_us"} {
				if text, err := os.ReadFile("/sys/fs/cgroup/" + file); err == nil {
					fmt.Println(strings.Fields(string(text))[0])
				}
			}
			return nil
		},
	})
}

func withNumber(run func(number int, args []string) error) command {
	return func(args []string) error {
		number, err := strconv.Atoi(args[0])
		if err != nil {
			return err
		}
		return run(number, args[1:])
	}
}
