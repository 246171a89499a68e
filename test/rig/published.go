package rig

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/coracle/coracle/internal/network/publish"
	"github.com/coracle/coracle/internal/testenv"
)

// AwaitPublished waits until `coracle status` lists a port of this kind for a
// Service (NAMESPACE/NAME) or a node, and returns it.
func (c *Cluster) AwaitPublished(t testing.TB, kind publish.Kind, target string) (found publish.Port) {
	t.Helper()
	testenv.Eventually(t, fmt.Sprintf("status lists a %s for %s", kind, target), func() error {
		var status struct{ Published []publish.Port }
		if err := json.Unmarshal([]byte(c.Run(t, "coracle", "status", "-o", "json")), &status); err != nil {
			return err
		}
		for _, found = range status.Published {
			if found.Kind == kind && found.Target == target {
				return nil
			}
		}
		return fmt.Errorf("it lists %v", status.Published)
	})
	return found
}

// Get fetches a URL from the user's network on a new connection, and returns the trimmed body.
func Get(url string) (string, error) {
	client := http.Client{Timeout: testenv.Patience / 4, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get(url)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return strings.TrimSpace(string(body)), err
}
