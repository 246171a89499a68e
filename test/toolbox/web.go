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
		"serve": func(args []string) error {
			name, err := os.Hostname()
			if err != nil {
				return err
			}
			fmt.Println("serving on", args[0])
			return http.ListenAndServe(args[0], http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, name) }))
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
