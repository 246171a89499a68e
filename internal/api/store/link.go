package store

import (
	"context"
	"sync"
	"time"

	"k8s.io/klog/v2"
)

// An outage begins after some nine seconds, which is longer than etcd takes to replace a leader.
const probeEvery, probeTimeout, probesBeforeOutage = time.Second, 2 * time.Second, 3

// link follows whether an external etcd answers.
type link struct {
	mu sync.Mutex
	// up ends when an outage begins, and is replaced when that is over.
	up  context.Context
	cut context.CancelFunc
}

func newLink() *link {
	l := &link{}
	l.up, l.cut = context.WithCancel(context.Background())
	return l
}

// Reachable has ended while a shared store does not answer, and otherwise ends when it next stops answering.
func (s *Store) Reachable() context.Context {
	s.link.mu.Lock()
	defer s.link.mu.Unlock()
	return s.link.up
}

func (l *link) follow(ctx context.Context, check func(context.Context) error) {
	for failures := 0; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(probeEvery):
		}
		probe, cancel := context.WithTimeout(ctx, probeTimeout)
		err := check(probe)
		cancel()
		l.mu.Lock()
		switch {
		case err == nil && failures >= probesBeforeOutage:
			l.up, l.cut = context.WithCancel(context.Background())
			klog.FromContext(ctx).Info("etcd answers again")
		case err != nil && failures == probesBeforeOutage-1 && ctx.Err() == nil:
			l.cut()
			klog.FromContext(ctx).Error(err, "etcd is unreachable or has no quorum; this server turns requests away until it is back")
		}
		l.mu.Unlock()
		if failures++; err == nil {
			failures = 0
		}
	}
}
