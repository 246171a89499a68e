package server

import (
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"testing"
)

func TestTunnelsLeadOnlyToTheNodesPods(t *testing.T) {
	s := &Server{config: Config{PodRange: netip.MustParsePrefix("127.9.9.0/24")}}
	for _, address := range []string{"127.9.9.0:1", "127.9.9.1:1", "127.9.10.2:1", "localhost:1", "127.9.9.2", "[::1]:1"} {
		answer := httptest.NewRecorder()
		if s.routes().ServeHTTP(answer, httptest.NewRequest(http.MethodPost, "/tunnel/"+address, nil)); answer.Code != http.StatusBadRequest {
			t.Errorf("%s: got %d %s", address, answer.Code, answer.Body)
		}
	}
}

func TestRemovingAVolumeTouchesNothingElse(t *testing.T) {
	dir := t.TempDir()
	for _, path := range []string{"volumes/a/data", "volumes/b/data", "outside/data"} {
		must(0, os.MkdirAll(filepath.Join(dir, path), 0o755))(t)
	}
	must(0, os.Symlink("../outside", filepath.Join(dir, "volumes/link")))(t)
	s := &Server{config: Config{Volumes: filepath.Join(dir, "volumes")}}
	for name, want := range map[string]int{"a": 204, "absent": 204, "link": 204, "%2e": 400, "%2e%2e": 400, "b%2fdata": 400, "..%2foutside": 400} {
		answer := httptest.NewRecorder()
		if s.routes().ServeHTTP(answer, httptest.NewRequest(http.MethodDelete, "/volumes/"+name, nil)); answer.Code != want {
			t.Errorf("%s: got %d %s, want %d", name, answer.Code, answer.Body, want)
		}
	}
	for path, want := range map[string]bool{"volumes/a": false, "volumes/link": false, "volumes/b/data": true, "outside/data": true} {
		if _, err := os.Lstat(filepath.Join(dir, path)); (err == nil) != want {
			t.Errorf("%s: %v, and it should exist: %t", path, err, want)
		}
	}
}
