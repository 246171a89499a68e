package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/coracle/coracle/test/toolbox/flood"
)

func init() {
	add(map[string]command{
		// lookup NAME
		"lookup": func(args []string) error {
			addresses, err := net.LookupHost(args[0])
			slices.Sort(addresses)
			return errors.Join(err, say(strings.Join(addresses, " ")))
		},
		// serve-gracefully ADDRESS is serve, but after SIGTERM it goes on until requests stop coming.
		"serve-gracefully": func(args []string) error { return serveGracefully(args[0]) },
		// get-until URL FILE makes a new connection for each request until FILE exists, and names each server once.
		"get-until": func(args []string) error { return getUntil(args[0], args[1]) },
		// get-api URL is get, with the pod's token and the cluster's authority.
		"get-api": func(args []string) error { return getAPI(args[0]) },
		// sink ADDRESS discards what it is sent.
		"sink": func(args []string) error {
			listener, err := net.Listen("tcp", args[0])
			if err != nil {
				return err
			}
			return flood.Sink(listener)
		},
		// send ADDRESS BYTES says how long a sink took to receive that many.
		"send": func(args []string) error {
			size, err := strconv.Atoi(args[1])
			if err != nil {
				return err
			}
			took, err := flood.Send(args[0], size)
			return errors.Join(err, say(took))
		},
	})
}

func serveGracefully(address string) error {
	// Two quiet seconds are counted in ticks, so that a stall of this process does not pass for them.
	const tick, quiet = 20 * time.Millisecond, 100
	name, err := os.Hostname()
	if err != nil {
		return err
	}
	requests, stopped := make(chan struct{}, 1), make(chan error)
	server := &http.Server{Addr: address, Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		select {
		case requests <- struct{}{}:
		default:
		}
		_, _ = fmt.Fprintln(w, name)
	})}
	onTerm(func() {
		for ticks := 0; ticks < quiet; {
			select {
			case <-requests:
				ticks = 0
			case <-time.After(tick):
				ticks++
			}
		}
		stopped <- server.Shutdown(context.Background())
	})
	if err := server.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return <-stopped
}

func getUntil(url, file string) error {
	client := &http.Client{Timeout: 30 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	seen := map[string]bool{}
	for range 100_000 {
		if _, err := os.Stat(file); err == nil {
			return nil
		}
		response, err := client.Get(url)
		if err != nil {
			return err
		}
		name, err := io.ReadAll(response.Body)
		if err = errors.Join(err, response.Body.Close()); err != nil {
			return err
		}
		if !seen[string(name)] {
			seen[string(name)] = true
			fmt.Print(string(name))
		}
		time.Sleep(5 * time.Millisecond)
	}
	return errors.New("nobody said to stop")
}

func getAPI(url string) error {
	const dir = "/var/run/secrets/kubernetes.io/serviceaccount/"
	token, tokenErr := os.ReadFile(dir + "token")
	authority, authorityErr := os.ReadFile(dir + "ca.crt")
	request, err := http.NewRequest(http.MethodGet, os.ExpandEnv(url), nil)
	if err = errors.Join(err, tokenErr, authorityErr); err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+string(token))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority)
	response, err := (&http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}).RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	return say(response.Status)
}
