package fault

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	typed "k8s.io/client-go/kubernetes/typed/coordination/v1"

	"github.com/coracle/coracle/internal/cluster/control"
	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/testenv"
	"github.com/coracle/coracle/test/fault/history"
	"github.com/coracle/coracle/test/rig"
)

var (
	kills = flag.Int("kills", 6, "how often the robustness test kills the control plane")
	seed  = flag.Uint64("seed", 1, "picks the moments of those kills")
)

const (
	writers, watchers = 4, 2
	// recorded selects the objects of the history.
	recorded = "recorded"
)

func TestWritesAndWatchesSurviveKillsOfTheControlPlane(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "--nodes", "1")
	r := &recorder{objects: c.Client.CoordinationV1().Leases(metav1.NamespaceDefault)}
	var writing, watching sync.WaitGroup
	defer watching.Wait()
	defer writing.Wait()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var enough atomic.Bool
	for n := range writers {
		writing.Go(func() { r.write(ctx, n, &enough) })
	}
	for n := range watchers {
		watching.Go(func() { r.watch(ctx, &r.reached[n]) })
	}

	random := rand.New(rand.NewPCG(*seed, 0))
	for old, n := 0, 0; n < *kills; n++ {
		pid := hurry(t, c, old)
		// One kill in four comes while the control plane is still reading its log.
		if random.IntN(4) > 0 {
			r.awaitProgress(t)
		}
		time.Sleep(time.Duration(random.Int64N(int64(300 * time.Millisecond))))
		check(t, syscall.Kill(pid, syscall.SIGKILL))
		old = pid
	}
	r.awaitProgress(t)
	enough.Store(true)
	writing.Wait()
	last := must(r.put(ctx, "last", "last", ""))(t)
	must(r.read(ctx))(t)
	for n := range watchers {
		testenv.Eventually(t, "the watchers have caught up", func() error {
			return unless(r.reached[n].Load() >= revision(last), "one is at %d of %s", r.reached[n].Load(), last)
		})
	}
	stop()
	watching.Wait()

	events := 0
	for _, w := range r.history.Watches {
		events += len(w.Events)
	}
	t.Logf("%d kills with seed %d: %d of %d writes acknowledged, %d reads, %d events in %d watches",
		*kills, *seed, r.acknowledged.Load(), len(r.history.Writes), len(r.history.Reads), events, len(r.history.Watches))
	if events == 0 {
		t.Error("no watch delivered anything")
	}
	check(t, history.Check(r.history))
	if failures := parts(t, c)[1]; failures.Name != spec.ControlPlane || failures.Failures != *kills {
		t.Errorf("the control plane should have ended only when it was killed: %+v", failures)
	}
}

// hurry returns the process that follows old, without the pause that the supervisor gives a part that keeps dying.
func hurry(t *testing.T, c *rig.Cluster, old int) (pid int) {
	testenv.Eventually(t, "the control plane runs", func() error {
		must(control.Ask(t.Context(), c.Dir(), control.Request{Action: control.Revive}))(t)
		pid = pidOf(t, c, spec.ControlPlane, "")
		return unless(pid != 0 && pid != old, "its process is %d", pid)
	})
	return pid
}

// recorder is the clients, and what they have seen.
type recorder struct {
	// objects are Leases, whose updates take the API's short way, and whose other writes the general one.
	objects            typed.LeaseInterface
	tick, acknowledged atomic.Int64
	reached            [watchers]atomic.Int64

	mu      sync.Mutex
	history history.History
}

func (r *recorder) note(add func(*history.History)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	add(&r.history)
}

func (r *recorder) awaitProgress(t *testing.T) {
	wanted := r.acknowledged.Load() + 5*writers
	testenv.Eventually(t, "writes are acknowledged", func() error { return unless(r.acknowledged.Load() >= wanted, "too few are") })
}

func revision(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64) // a failed request has none
	return n
}

// write creates, updates and deletes one key after another. Each update names the version that was
// last acknowledged, so the loss of that one leads to a read before anything covers it up.
func (r *recorder) write(ctx context.Context, writer int, enough *atomic.Bool) {
	generation, version := 0, ""
	for n := 1; ctx.Err() == nil && !enough.Load(); n++ {
		key := fmt.Sprintf("w%d-%d", writer, generation)
		var err error
		if n%8 != 0 {
			version, err = r.put(ctx, key, strconv.Itoa(n), version)
		} else {
			_ = r.remove(ctx, key) // if it fails, the key may stay
			generation, version = generation+1, ""
		}
		if err != nil || n%8 == 7 {
			read, _ := r.readUntilAnswered(ctx)
			if version = ""; read.State[key].Revision != 0 {
				version = strconv.FormatInt(read.State[key].Revision, 10)
			}
		}
	}
}

func (r *recorder) put(ctx context.Context, key, value, version string) (_ string, err error) {
	object := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{
		Name: key, ResourceVersion: version, Labels: map[string]string{recorded: ""},
		// The padding makes the log move on to new segments.
		Annotations: map[string]string{"value": value, "padding": strings.Repeat("x", 2000)},
	}}
	w := history.Write{Span: history.Span{Start: r.tick.Add(1)}, Key: key, Value: value}
	if version == "" {
		object, err = r.objects.Create(ctx, object, metav1.CreateOptions{})
	} else {
		object, err = r.objects.Update(ctx, object, metav1.UpdateOptions{})
	}
	if err == nil {
		version, w.Revision = object.ResourceVersion, revision(object.ResourceVersion)
	}
	return version, r.finish(w, err)
}

func (r *recorder) remove(ctx context.Context, key string) error {
	w := history.Write{Span: history.Span{Start: r.tick.Add(1)}, Key: key}
	return r.finish(w, r.objects.Delete(ctx, key, metav1.DeleteOptions{}))
}

func (r *recorder) finish(w history.Write, err error) error {
	if w.End, w.Acknowledged = r.tick.Add(1), err == nil; w.Acknowledged {
		r.acknowledged.Add(1)
	}
	r.note(func(h *history.History) { h.Writes = append(h.Writes, w) })
	return err
}

func (r *recorder) read(ctx context.Context) (history.Read, error) {
	read := history.Read{Span: history.Span{Start: r.tick.Add(1)}, State: map[string]history.Version{}}
	list, err := r.objects.List(ctx, metav1.ListOptions{LabelSelector: recorded})
	if err != nil {
		return read, err
	}
	read.End, read.Revision = r.tick.Add(1), revision(list.ResourceVersion)
	for _, object := range list.Items {
		read.State[object.Name] = history.Version{Value: object.Annotations["value"], Revision: revision(object.ResourceVersion)}
	}
	r.note(func(h *history.History) { h.Reads = append(h.Reads, read) })
	return read, nil
}

func (r *recorder) readUntilAnswered(ctx context.Context) (history.Read, bool) {
	for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		if read, err := r.read(ctx); err == nil {
			return read, true
		}
	}
	return history.Read{}, false
}

// watch does as an informer does: it resumes from the last event, and lists again only when told that that is too old.
func (r *recorder) watch(ctx context.Context, reached *atomic.Int64) {
	for from, ok := r.readUntilAnswered(ctx); ok; from, ok = r.readUntilAnswered(ctx) {
		w := history.Watch{From: from}
		for reached.Store(from.Revision); ctx.Err() == nil && !apierrors.IsResourceExpired(r.follow(ctx, &w, reached)); {
			time.Sleep(10 * time.Millisecond)
		}
		r.note(func(h *history.History) { h.Watches = append(h.Watches, w) })
	}
}

func (r *recorder) follow(ctx context.Context, w *history.Watch, reached *atomic.Int64) error {
	stream, err := r.objects.Watch(ctx, metav1.ListOptions{LabelSelector: recorded, ResourceVersion: strconv.FormatInt(reached.Load(), 10)})
	if err != nil {
		return err
	}
	defer stream.Stop()
	for event := range stream.ResultChan() {
		object, ok := event.Object.(*coordinationv1.Lease)
		if !ok {
			return apierrors.FromObject(event.Object)
		}
		seen := history.Event{Key: object.Name, Version: history.Version{Revision: revision(object.ResourceVersion)}}
		if event.Type != watch.Deleted {
			seen.Value = object.Annotations["value"]
		}
		w.Events = append(w.Events, seen)
		reached.Store(seen.Revision)
	}
	return nil
}
