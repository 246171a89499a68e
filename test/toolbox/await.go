package main

import (
	"errors"
	"fmt"
	"net/http"
	"time"
)

func init() {
	add(map[string]command{
		// await-answer says "waiting", reads a URL from its input, and says "answered" as soon as that answers.
		"await-answer": func([]string) error { return awaitAnswer() },
	})
}

// awaitAnswer starts a fresh attempt every 10 ms, so that a lost packet does not cost a second.
func awaitAnswer() error {
	var url string
	if err := say("waiting"); err != nil {
		return err
	}
	if _, err := fmt.Scanln(&url); err != nil {
		return err
	}
	client := &http.Client{Timeout: time.Second}
	answered := make(chan struct{})
	for range 6000 {
		go func() {
			if response, err := client.Get(url); err == nil && response.Body.Close() == nil {
				answered <- struct{}{}
			}
		}()
		select {
		case <-answered:
			return say("answered")
		case <-time.After(10 * time.Millisecond):
		}
	}
	return errors.New("no answer in a minute")
}
