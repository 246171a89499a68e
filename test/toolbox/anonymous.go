package main

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"time"
)

func init() {
	add(map[string]command{
		// status URL... asks for each with no credentials, and prints its status code or why there is none.
		"status": func(urls []string) error {
			client := http.Client{Timeout: time.Minute, Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
			for _, url := range urls {
				if response, err := client.Get(url); err != nil {
					fmt.Println(err)
				} else {
					fmt.Println(response.StatusCode)
					_ = response.Body.Close() // nothing was wanted of it
				}
			}
			return nil
		},
	})
}
