// Package election picks, by a Lease, the one server that runs the scheduler and the controllers.
package election

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordination "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/klog/v2"
)

// LeaseName is the Lease in kube-system whose holder runs the scheduler and the controllers.
const LeaseName = "coracle-leader"

// Upstream's timers. A leader acts for renewDeadline after it began a renewal, and nobody takes over before leaseDuration.
const leaseDuration, renewDeadline, retryPeriod = 15 * time.Second, 10 * time.Second, 2 * time.Second

// LeaderAddress reads the server's address from the Lease's holder.
func LeaderAddress(holder string) (netip.AddrPort, bool) {
	text, _, _ := strings.Cut(holder, "_")
	address, err := netip.ParseAddrPort(text)
	return address, err == nil
}

// Election is the library's lock, and what this server has learnt through it.
type Election struct {
	resourcelock.Interface

	mu sync.Mutex
	// holder was last seen in the Lease at seen, and this server may act until heldUntil.
	holder          string
	seen, heldUntil time.Time
}

// New enters the server at self.
func New(client coordination.LeasesGetter, self netip.AddrPort) *Election {
	return &Election{Interface: &resourcelock.LeaseLock{
		LeaseMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: LeaseName}, Client: client,
		LockConfig: resourcelock.ResourceLockConfig{Identity: self.String() + "_" + strings.ToLower(rand.Text()[:8])},
	}}
}

// Get, Create and Update are for the library. Each notes who holds the Lease.
func (e *Election) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	ctx, cancel := context.WithTimeout(ctx, renewDeadline/2)
	defer cancel()
	record, raw, err := e.Interface.Get(ctx)
	if err == nil {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.holder, e.seen = record.HolderIdentity, time.Now()
	}
	return record, raw, err
}

// Create waits out a leader whose Lease somebody has deleted.
func (e *Election) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	e.mu.Lock()
	occupied := e.holder != "" && e.holder != e.Identity() && time.Since(e.seen) < leaseDuration
	e.mu.Unlock()
	if occupied {
		return errors.New("the Lease has gone, but its holder may still act")
	}
	return e.write(ctx, record, e.Interface.Create)
}

func (e *Election) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return e.write(ctx, record, e.Interface.Update)
}

func (e *Election) write(ctx context.Context, record resourcelock.LeaderElectionRecord, write func(context.Context, resourcelock.LeaderElectionRecord) error) error {
	ctx, cancel := context.WithTimeout(ctx, renewDeadline/2)
	defer cancel()
	began := time.Now()
	err := write(ctx, record)
	if err == nil {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.holder, e.seen, e.heldUntil = record.HolderIdentity, began, began.Add(renewDeadline)
	}
	return err
}

// Other is the address of the leader, if that is known and another server.
func (e *Election) Other() (netip.AddrPort, bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	address, known := LeaderAddress(e.holder)
	return address, known && e.holder != e.Identity()
}

func (e *Election) leads() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.holder == e.Identity() && time.Now().Before(e.heldUntil)
}

// Fence refuses the writes of a server that does not lead. One that wakes from
// a long pause would otherwise act in the moment before it notices.
func (e *Election) Fence(next http.RoundTripper) http.RoundTripper { return fenced{e, next} }

type fenced struct {
	election *Election
	next     http.RoundTripper
}

func (f fenced) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method != http.MethodGet && !f.election.leads() {
		if request.Body != nil {
			_ = request.Body.Close() // a RoundTripper must, and it is only a buffer
		}
		return nil, errors.New("this server does not hold the Lease " + LeaseName)
	}
	return f.next.RoundTrip(request)
}

// Run calls lead for each term that this server wins, until ctx ends or lead fails.
func (e *Election) Run(ctx context.Context, lead func(context.Context) error) error {
	for ctx.Err() == nil {
		if err := e.stand(ctx, lead); err != nil {
			return err
		}
	}
	e.resign(ctx)
	return nil
}

func (e *Election) stand(ctx context.Context, lead func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	terms := make(chan context.Context, 1)
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: e, LeaseDuration: leaseDuration, RenewDeadline: renewDeadline, RetryPeriod: retryPeriod,
		Callbacks: leaderelection.LeaderCallbacks{OnStartedLeading: func(term context.Context) { terms <- term }, OnStoppedLeading: cancel},
	})
	var electing sync.WaitGroup
	defer electing.Wait()
	defer cancel()
	if err != nil {
		return err
	}
	electing.Go(func() { elector.Run(ctx) })
	select {
	case <-ctx.Done():
		return nil
	case term := <-terms:
		klog.FromContext(ctx).Info("This server now runs the scheduler and the controllers")
		defer klog.FromContext(ctx).Info("This server no longer runs the scheduler and the controllers")
		electing.Go(func() { e.awaitLapse(term); cancel() })
		return lead(term)
	}
}

// awaitLapse returns once this server may no longer act, which the library can take another renewDeadline to conclude.
func (e *Election) awaitLapse(term context.Context) {
	for e.leads() {
		select {
		case <-term.Done():
			return
		case <-time.After(time.Second):
		}
	}
}

// resign spares the others the wait for the Lease to run out. The controllers have ended by now.
func (e *Election) resign(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), retryPeriod)
	defer cancel()
	if record, _, err := e.Get(ctx); err == nil && record.HolderIdentity == e.Identity() {
		record.HolderIdentity = ""
		_ = e.Update(ctx, *record) // otherwise it runs out
	}
}
