package election

import (
	"context"
	"errors"
	"net/http"
	"net/netip"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordination "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/klog/v2"
)

// stored is the one Lease.
type stored struct {
	sync.Mutex
	lease   *coordinationv1.Lease
	version int
}

// contender is a server, with its own way to the Lease.
type contender struct {
	coordination.LeaseInterface
	*stored
	election    *Election
	cut, acting atomic.Bool
	stop        context.CancelFunc
}

func (c *contender) Leases(string) coordination.LeaseInterface { return c }

func (c *contender) Get(context.Context, string, metav1.GetOptions) (*coordinationv1.Lease, error) {
	c.Lock()
	defer c.Unlock()
	if c.cut.Load() {
		return nil, errors.New("cut off")
	} else if c.lease == nil {
		return nil, apierrors.NewNotFound(coordinationv1.Resource("leases"), LeaseName)
	}
	return c.lease.DeepCopy(), nil
}

func (c *contender) Create(ctx context.Context, lease *coordinationv1.Lease, _ metav1.CreateOptions) (*coordinationv1.Lease, error) {
	return c.Update(ctx, lease, metav1.UpdateOptions{})
}

func (c *contender) Update(_ context.Context, lease *coordinationv1.Lease, _ metav1.UpdateOptions) (*coordinationv1.Lease, error) {
	c.Lock()
	defer c.Unlock()
	if c.cut.Load() || c.lease == nil && lease.ResourceVersion != "" || c.lease != nil && lease.ResourceVersion != c.lease.ResourceVersion {
		return nil, errors.New("refused")
	}
	c.version++
	c.lease = lease.DeepCopy()
	c.lease.ResourceVersion = strconv.Itoa(c.version)
	return c.lease.DeepCopy(), nil
}

func (*contender) RoundTrip(*http.Request) (*http.Response, error) { return nil, nil }

func (c *contender) mayWrite() bool {
	_, err := c.election.Fence(c).RoundTrip(&http.Request{Method: http.MethodPost})
	return err == nil
}

// contest has first lead, and second stand by.
func contest(t *testing.T) (first, second *contender) {
	lease := &stored{}
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	enter := func(address string) *contender {
		c := &contender{stored: lease}
		c.election = New(c, netip.MustParseAddrPort(address))
		ctx, stop := context.WithCancel(klog.NewContext(t.Context(), logr.Discard()))
		c.stop = stop
		running.Go(func() {
			err := c.election.Run(ctx, func(term context.Context) error {
				c.acting.Store(true)
				defer c.acting.Store(false)
				<-term.Done()
				return nil
			})
			if err != nil {
				t.Error(err)
			}
		})
		time.Sleep(time.Second)
		return c
	}
	return enter("127.0.0.1:1"), enter("127.0.0.1:2")
}

// await lets time pass until next acts, and fails if both ever do or it takes longer than limit.
func await(t *testing.T, next, other *contender, limit time.Duration) {
	t.Helper()
	for began := time.Now(); !next.acting.Load(); time.Sleep(100 * time.Millisecond) {
		if time.Since(began) > limit {
			t.Fatalf("nobody took over within %s", limit)
		}
	}
	if other.acting.Load() || other.mayWrite() || !next.mayWrite() {
		t.Fatalf("at the change: the old one acts %v and may write %v; the new one may write %v", other.acting.Load(), other.mayWrite(), next.mayWrite())
	}
}

func TestLeaderThatIsCutOffStopsBeforeAnotherStartsAndCanLeadAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first, second := contest(t)
		await(t, first, second, 0)
		if address, known := second.election.Other(); !known || address.Port() != 1 {
			t.Errorf("the follower takes %s for the leader", address)
		}
		first.cut.Store(true)
		time.Sleep(renewDeadline)
		if first.mayWrite() {
			t.Error("it may still write, though it has not renewed the Lease in time")
		}
		await(t, second, first, leaseDuration)
		first.cut.Store(false)
		second.stop()
		await(t, first, second, leaseDuration/2)
	})
}

func TestLeaderStopsOnSeeingAnotherHolder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first, _ := contest(t)
		first.Lock()
		first.lease.Spec.HolderIdentity, first.lease.ResourceVersion = new("127.0.0.1:3_other"), "changed"
		first.Unlock()
		time.Sleep(2 * retryPeriod)
		if first.acting.Load() || first.mayWrite() {
			t.Error("it goes on")
		}
	})
}

func TestDeletingTheLeaseMakesNoSecondLeader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first, second := contest(t)
		first.cut.Store(true)
		first.Lock()
		first.lease = nil
		first.Unlock()
		await(t, second, first, 2*leaseDuration)
	})
}
