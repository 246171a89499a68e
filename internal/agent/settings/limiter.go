package settings

import (
	"net/http"
	"strings"

	"golang.org/x/time/rate"
)

// Limiter holds an agent's requests to kubeAPIQPS and kubeAPIBurst.
type Limiter struct {
	bucket *rate.Limiter
	next   http.RoundTripper
}

// NewLimiter limits nothing until it is given settings that do.
func NewLimiter() Limiter { return Limiter{bucket: rate.NewLimiter(rate.Inf, 1)} }

// Follow takes the rate from the settings.
func (l Limiter) Follow(s *Settings) {
	limit := rate.Limit(s.KubeAPIQPS)
	if limit == 0 {
		limit = rate.Inf
	}
	l.bucket.SetBurst(int(s.KubeAPIBurst))
	l.bucket.SetLimit(limit)
}

// Wrap limits a client's transport.
func (l Limiter) Wrap(next http.RoundTripper) http.RoundTripper { return Limiter{l.bucket, next} }

// RoundTrip never holds back the node's lease, so that a busy node is not taken for a dead one.
func (l Limiter) RoundTrip(request *http.Request) (*http.Response, error) {
	if !strings.HasPrefix(request.URL.Path, "/apis/coordination.k8s.io/") {
		if err := l.bucket.Wait(request.Context()); err != nil {
			if request.Body != nil {
				_ = request.Body.Close() // a transport always does
			}
			return nil, err
		}
	}
	return l.next.RoundTrip(request)
}
