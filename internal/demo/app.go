package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"sync/atomic"
	"time"
)

// AppCommand, under `coracle demo`, is what the tours' containers run.
const AppCommand = "app"

// AppUsage lists what App does.
const AppUsage = `  serve [N]    a web server on port 80, which is the default
                 /         greets you with the pod's name
                 /healthz  fails the first N times, and for good after a request for /break
                 /readyz   fails between a request for /busy and one for /free
                 /work     uses 10 ms of CPU
  get URL      one request
  load URL     twenty requests a second
  await NAME   ends when NAME resolves
  sleep TIME   ends after a time such as 3s
  fail TEXT    prints TEXT and exits with code 1`

// App is the one application of the tours and the guides.
func App(ctx context.Context, out io.Writer, verb, argument string) error {
	switch verb {
	case "serve":
		hiccups, _ := strconv.ParseInt(argument, 10, 64) // none, if it is left out
		return serve(ctx, out, hiccups)
	case "get":
		return get(ctx, out, argument)
	case "load":
		return repeat(ctx, 50*time.Millisecond, func() bool {
			if err := get(ctx, io.Discard, argument); err != nil {
				fmt.Fprintln(out, err)
			}
			return false
		})
	case "sleep":
		length, err := time.ParseDuration(argument)
		if err != nil {
			return err
		}
		select {
		case <-ctx.Done():
		case <-time.After(length):
		}
		return nil
	case "fail":
		return errors.New(argument)
	case "await":
		return repeat(ctx, time.Second, func() bool {
			_, err := net.DefaultResolver.LookupHost(ctx, argument)
			if err != nil {
				fmt.Fprintln(out, "waiting for", argument)
			}
			return err == nil
		})
	}
	return fmt.Errorf("the demo app cannot %q, only:\n%s", verb, AppUsage)
}

func serve(ctx context.Context, log io.Writer, hiccups int64) error {
	pod, err := os.Hostname()
	if err != nil {
		return err
	}
	var checks atomic.Int64
	var broken, busy atomic.Bool
	routes := http.NewServeMux()
	routes.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintf(w, "Hello from %s\n", pod) })
	routes.HandleFunc("/healthz", func(w http.ResponseWriter, _ *http.Request) {
		if checks.Add(1) <= hiccups || broken.Load() {
			w.WriteHeader(http.StatusInternalServerError)
		}
	})
	routes.HandleFunc("/break", func(w http.ResponseWriter, _ *http.Request) {
		broken.Store(true)
		fmt.Fprintln(w, "/healthz fails from now on")
	})
	routes.HandleFunc("/readyz", func(w http.ResponseWriter, _ *http.Request) {
		if busy.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	routes.HandleFunc("/busy", func(w http.ResponseWriter, _ *http.Request) {
		busy.Store(true)
		fmt.Fprintln(w, "/readyz fails from now on")
	})
	routes.HandleFunc("/free", func(w http.ResponseWriter, _ *http.Request) {
		busy.Store(false)
		fmt.Fprintln(w, "/readyz passes from now on")
	})
	routes.HandleFunc("/work", func(w http.ResponseWriter, _ *http.Request) {
		rounds := 0
		for began := time.Now(); time.Since(began) < 10*time.Millisecond; {
			rounds++
		}
		fmt.Fprintln(w, rounds)
	})
	server := &http.Server{Addr: ":80", Handler: routes, ReadHeaderTimeout: time.Minute}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	fmt.Fprintf(log, "%s is serving on port 80, as process %d\n", pod, os.Getpid())
	if err := server.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func get(ctx context.Context, out io.Writer, url string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	request.Close = true // a Service picks a pod for each connection
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, err = io.Copy(out, response.Body)
	return err
}

func repeat(ctx context.Context, every time.Duration, done func() bool) error {
	ticks := time.Tick(every)
	for !done() {
		select {
		case <-ctx.Done():
			return nil
		case <-ticks:
		}
	}
	return nil
}
