package controlplane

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
	"k8s.io/client-go/kubernetes"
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

// election is the library's lock, and what this server has learnt through it.
type election struct {
	resourcelock.Interface

	mu sync.Mutex
	// holder was last seen in the Lease at seen, and this server may act until heldUntil.
	holder          string
	seen, heldUntil time.Time
}

func newElection(client kubernetes.Interface, self netip.AddrPort) *election {
	return &election{Interface: &resourcelock.LeaseLock{
		LeaseMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: LeaseName}, Client: client.CoordinationV1(),
		LockConfig: resourcelock.ResourceLockConfig{Identity: self.String() + "_" + strings.ToLower(rand.Text()[:8])},
	}}
}

func (e *election) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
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
func (e *election) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	e.mu.Lock()
	occupied := e.holder != "" && e.holder != e.Identity() && time.Since(e.seen) < leaseDuration
	e.mu.Unlock()
	if occupied {
		return errors.New("the Lease has gone, but its holder may still act")
	}
	return e.write(ctx, record, e.Interface.Create)
}

func (e *election) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return e.write(ctx, record, e.Interface.Update)
}

func (e *election) write(ctx context.Context, record resourcelock.LeaderElectionRecord, write func(context.Context, resourcelock.LeaderElectionRecord) error) error {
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

// leader is the server that last held the Lease, and until when that is this one.
func (e *election) leader() (holder string, until time.Time) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.holder != e.Identity() {
		return e.holder, time.Time{}
	}
	return e.holder, e.heldUntil
}

// fence refuses the writes of a server that does not lead. One that wakes from
// a long pause would otherwise act for as long as the library takes to notice.
func (e *election) fence(next http.RoundTripper) http.RoundTripper { return fenced{e, next} }

type fenced struct {
	election *election
	next     http.RoundTripper
}

func (f fenced) RoundTrip(request *http.Request) (*http.Response, error) {
	if _, until := f.election.leader(); request.Method != http.MethodGet && !time.Now().Before(until) {
		if request.Body != nil {
			_ = request.Body.Close() // a RoundTripper must, and it is only a buffer
		}
		return nil, errors.New("this server does not hold the Lease " + LeaseName)
	}
	return f.next.RoundTrip(request)
}

// run calls lead for each term that this server wins, until ctx ends or lead fails.
func (e *election) run(ctx context.Context, lead func(context.Context) error) error {
	for ctx.Err() == nil {
		if err := e.stand(ctx, lead); err != nil {
			return err
		}
	}
	e.resign(ctx)
	return nil
}

func (e *election) stand(ctx context.Context, lead func(context.Context) error) error {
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
		return lead(term)
	}
}

// resign spares the others the wait for the Lease to run out. The controllers have ended by now.
func (e *election) resign(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), retryPeriod)
	defer cancel()
	if record, _, err := e.Get(ctx); err == nil && record.HolderIdentity == e.Identity() {
		record.HolderIdentity = ""
		_ = e.Update(ctx, *record) // otherwise it runs out
	}
}
