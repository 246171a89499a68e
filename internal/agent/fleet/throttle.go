package fleet

import (
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/coracle/coracle/internal/events"
)

// The most writes in flight. Thousands of nodes that start at once would
// otherwise be turned away, and each told to wait a second.
const (
	mostLeases = 64
	mostOthers = 128
	// mostPods are among the others, and leave some for the nodes' status.
	mostPods = 96
	// MostWrites counts those and the events.
	MostWrites = mostLeases + mostOthers + events.Lanes
)

// throttle holds back writes. Leases have a line of their own, so that a rush of
// pods cannot make the nodes look dead. Events are held back by their writer.
type throttle struct {
	next           http.RoundTripper
	leases, others chan struct{}
}

func newThrottle(next http.RoundTripper) http.RoundTripper {
	return throttle{next, make(chan struct{}, mostLeases), make(chan struct{}, mostOthers)}
}

func (t throttle) RoundTrip(request *http.Request) (*http.Response, error) {
	slots, asked := t.others, time.Now()
	switch path := request.URL.Path; {
	case strings.HasPrefix(path, "/apis/coordination.k8s.io/"):
		slots = t.leases
	case request.Method == http.MethodGet || strings.HasSuffix(path, "/events"):
		return t.next.RoundTrip(request)
	}
	select {
	case slots <- struct{}{}:
		defer func() { <-slots }()
		// A write that would be called off half way only adds to the load that made it late.
		if deadline, ok := request.Context().Deadline(); ok && time.Until(deadline) < time.Since(asked) {
			if request.Body != nil {
				_ = request.Body.Close() // it is in memory
			}
			return nil, errors.New("too many of the simulated nodes' writes are waiting")
		}
	case <-request.Context().Done(): // next refuses it, and closes its body
	}
	return t.next.RoundTrip(request)
}
