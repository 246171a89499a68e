package controller

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// lateKind is an Ordered informer whose changes arrive when the test says.
type lateKind struct {
	cache.SharedIndexInformer
	newest  atomic.Uint64
	changes *watch.FakeWatcher
}

func (*lateKind) IsWatchListSemanticsUnSupported() bool { return true }

func newLateKind(t *testing.T) *lateKind {
	k := &lateKind{changes: watch.NewFakeWithOptions(watch.FakeOptions{ChannelSize: 1000})}
	informer := cache.NewSharedIndexInformer(cache.ToListWatcherWithWatchListSemantics(&cache.ListWatch{
		ListWithContextFunc: func(context.Context, metav1.ListOptions) (runtime.Object, error) {
			return &corev1.PodList{ListMeta: metav1.ListMeta{ResourceVersion: "10"}}, nil
		},
		WatchFuncWithContext: func(context.Context, metav1.ListOptions) (watch.Interface, error) { return k.changes, nil },
	}, k), &corev1.Pod{}, 0, nil)
	k.SharedIndexInformer = cache.NewTypedSharedIndexInformer[*corev1.Pod](Ordered(informer, &k.newest))
	go informer.RunWithContext(t.Context())
	return k
}

// write returns the function that lets the informer see the change.
func (k *lateKind) write(change watch.EventType, name string, version int) (deliver func()) {
	k.newest.Store(uint64(version))
	return func() {
		k.changes.Action(change, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, ResourceVersion: strconv.Itoa(version)}})
		synctest.Wait()
	}
}

// listen runs a loop, and returns a function that gives the versions that it has heard of.
func listen(t *testing.T, awaited *lateKind, watched ...*lateKind) func() []string {
	var mu sync.Mutex
	var heard []string
	loop := NewLoop("test", 1, nil)
	if awaited != nil {
		loop.Await(awaited)
	}
	for _, k := range watched {
		Watch(loop, k, func(old, cur *corev1.Pod) {
			mu.Lock()
			defer mu.Unlock()
			heard = append(heard, latest(old, cur).ResourceVersion)
		})
	}
	go func() { _ = loop.Run(t.Context()) }()
	synctest.Wait()
	return func() []string {
		synctest.Wait()
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(heard)
	}
}

func wantHeard(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("the loop has heard of %v, not %v", got, want)
	}
}

func TestALoopHearsOfChangesInTheOrderOfTheirWrites(t *testing.T) {
	for seed := range uint64(20) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				random := rand.New(rand.NewPCG(seed, 0))
				kinds := []*lateKind{newLateKind(t), newLateKind(t), newLateKind(t)}
				heard := listen(t, nil, kinds...)
				var want []string
				late, exists := make([][]func(), len(kinds)), make([]bool, len(kinds))
				for version := 11; version < 60; version++ {
					i, change := random.IntN(len(kinds)), watch.Added
					if exists[i] {
						change = []watch.EventType{watch.Modified, watch.Deleted}[random.IntN(2)]
					}
					exists[i] = change != watch.Deleted
					late[i], want = append(late[i], kinds[i].write(change, "it", version)), append(want, strconv.Itoa(version))
					if i = random.IntN(2 * len(kinds)); i < len(kinds) && len(late[i]) > 0 {
						late[i][0]()
						late[i] = late[i][1:]
					}
				}
				for _, deliver := range slices.Concat(late...) {
					deliver()
				}
				wantHeard(t, heard(), want...) // and no time has passed
			})
		})
	}
}

func TestAChangeWaitsForACacheThatTheLoopOnlyReads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		read, watched := newLateKind(t), newLateKind(t)
		heard := listen(t, read, watched)
		deliver := read.write(watch.Added, "first", 11)
		watched.write(watch.Added, "second", 12)()
		time.Sleep(orderPatience / 10)
		wantHeard(t, heard())
		deliver()
		time.Sleep(orderPatience / 10)
		wantHeard(t, heard(), "12")
	})
}

func TestAChangeThatNeverComesIsWaitedForOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		silent, watched := newLateKind(t), newLateKind(t)
		silent.write(watch.Deleted, "before the first list", 9)
		heard := listen(t, nil, silent, watched)
		watched.write(watch.Added, "a", 11)()
		wantHeard(t, heard(), "11")
		silent.write(watch.Added, "lost", 20)
		watched.write(watch.Added, "b", 13)()
		watched.write(watch.Added, "c", 14)()
		wantHeard(t, heard(), "11")
		time.Sleep(orderPatience + longestPause)
		watched.write(watch.Added, "d", 21)()
		wantHeard(t, heard(), "11", "13", "14", "21")
	})
}
