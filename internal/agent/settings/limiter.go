package settings

import (
	"context"

	"golang.org/x/time/rate"
)

// Limiter is a client's rate limiter that follows kubeAPIQPS and kubeAPIBurst.
type Limiter struct{ bucket *rate.Limiter }

// NewLimiter limits nothing until it is given settings that do.
func NewLimiter() Limiter { return Limiter{rate.NewLimiter(rate.Inf, 1)} }

// Follow takes the rate from the settings.
func (l Limiter) Follow(s *Settings) {
	limit := rate.Limit(s.KubeAPIQPS)
	if limit == 0 {
		limit = rate.Inf
	}
	l.bucket.SetBurst(int(s.KubeAPIBurst))
	l.bucket.SetLimit(limit)
}

// Wait implements flowcontrol.RateLimiter.
func (l Limiter) Wait(ctx context.Context) error { return l.bucket.Wait(ctx) }

// Accept implements flowcontrol.RateLimiter.
func (l Limiter) Accept() { _ = l.Wait(context.Background()) } // only a context can fail it

// TryAccept implements flowcontrol.RateLimiter.
func (l Limiter) TryAccept() bool { return l.bucket.Allow() }

// QPS implements flowcontrol.RateLimiter.
func (l Limiter) QPS() float32 { return float32(l.bucket.Limit()) }

// Stop implements flowcontrol.RateLimiter.
func (Limiter) Stop() {}
