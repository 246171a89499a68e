package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"
)

func init() {
	add(map[string]command{
		// serve ADDRESS answers every request with the pod's name.
		"serve": func(args []string) error { return serve(args[0], func(*http.Request) {}) },
		// serve-logged ADDRESS prints each request.
		"serve-logged": func(args []string) error {
			return serve(args[0], func(r *http.Request) { fmt.Println(r.Method, r.URL) })
		},
		// get URL
		"get": func(args []string) error {
			response, err := (&http.Client{Timeout: 5 * time.Second}).Get(args[0])
			if err != nil {
				return err
			}
			defer response.Body.Close()
			if _, err = io.Copy(os.Stdout, response.Body); response.StatusCode >= 400 {
				return errors.New(response.Status)
			}
			return err
		},
	})
}

func serve(address string, note func(*http.Request)) error {
	name, err := os.Hostname()
	if err != nil {
		return err
	}
	fmt.Println("serving on", address)
	return http.ListenAndServe(address, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		note(r)
		fmt.Fprintln(w, name)
	}))
}
