package failover

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/coracle/coracle/internal/testenv"
)

// server names itself, and then holds the request open as a watch would.
type server struct {
	*httptest.Server
	unready, frozen atomic.Bool
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case s.frozen.Load():
		<-r.Context().Done()
	case r.URL.Path != "/readyz":
		fmt.Fprintln(w, s.Listener.Addr())
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	case s.unready.Load():
		w.WriteHeader(http.StatusServiceUnavailable)
	}
}

func TestWatchesMoveOffAServerThatFails(t *testing.T) {
	for name, fail := range map[string]func(*server){
		"frozen":  func(s *server) { s.frozen.Store(true) },
		"unready": func(s *server) { s.unready.Store(true) },
		"gone":    func(s *server) { _ = s.Listener.Close(); s.CloseClientConnections() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			servers, addresses := map[string]*server{}, []string{}
			for range 2 {
				s := new(server)
				s.Server = httptest.NewUnstartedServer(s)
				s.EnableHTTP2 = true
				s.StartTLS()
				t.Cleanup(s.Close)
				servers[s.Listener.Addr().String()], addresses = s, append(addresses, s.Listener.Addr().String())
			}
			pool := New(func() []string { return addresses }, func(base *http.Transport) *http.Transport {
				base.TLSClientConfig = servers[addresses[0]].Client().Transport.(*http.Transport).TLSClientConfig.Clone()
				base.TLSClientConfig.NextProtos = nil
				return base
			})
			var running sync.WaitGroup
			t.Cleanup(running.Wait)
			running.Go(func() { _ = pool.Run(t.Context()) })
			watch := func() (from string, rest io.ReadCloser, err error) {
				response, err := (&http.Client{Transport: pool.Transport(), Timeout: testenv.Patience}).Get("https://example.com/watch")
				if err != nil {
					return "", nil, err
				}
				_, err = fmt.Fscanln(response.Body, &from)
				return from, response.Body, err
			}

			first, rest, err := watch()
			if err != nil {
				t.Fatal(err)
			}
			defer rest.Close()
			var ended atomic.Bool
			running.Go(func() { _, _ = io.Copy(io.Discard, rest); ended.Store(true) })
			fail(servers[first])
			testenv.Eventually(t, "the watch has ended, and a new one goes to the other server", func() error {
				if !ended.Load() {
					return fmt.Errorf("the watch on %s is open", first)
				}
				second, rest, err := watch()
				if err != nil {
					return err
				}
				defer rest.Close()
				if second == first {
					return fmt.Errorf("it went to %s again", first)
				}
				return nil
			})
		})
	}
}
