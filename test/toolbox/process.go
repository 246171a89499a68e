package main

import (
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

func init() {
	add(map[string]command{
		"echo": func(args []string) error { return say(strings.Join(args, " ")) },
		"env":  func([]string) error { return say(strings.Join(os.Environ(), "\n")) },
		"pid":  func([]string) error { return say(os.Getpid()) },
		"id": func([]string) error {
			groups, err := os.Getgroups()
			fmt.Printf("uid=%d gid=%d groups=%v\n", os.Getuid(), os.Getgid(), groups)
			return err
		},
		"hostname": func([]string) error {
			name, err := os.Hostname()
			fmt.Println(name)
			return err
		},
		// sleep [DURATION]
		"sleep": func(args []string) error {
			duration, err := time.ParseDuration(append(args, "1000h")[0])
			time.Sleep(duration)
			return err
		},
		// exit CODE
		"exit": func(args []string) error {
			code, err := strconv.Atoi(args[0])
			if err == nil {
				os.Exit(code)
			}
			return err
		},
		"ignore-term": func([]string) error {
			onTerm(func() { fmt.Println("ignoring SIGTERM") })
			return nil
		},
	})
}

func say(value any) error {
	_, err := fmt.Println(value)
	return err
}

var (
	termHandler atomic.Pointer[func()]
	catchTerm   = sync.OnceFunc(func() {
		signals := make(chan os.Signal, 1)
		signal.Notify(signals, syscall.SIGTERM)
		go func() {
			for range signals {
				(*termHandler.Load())()
			}
		}()
	})
)

// onTerm replaces what happens on SIGTERM.
func onTerm(handle func()) {
	termHandler.Store(&handle)
	catchTerm()
}
