package owned

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"

	"github.com/coracle/coracle/internal/controller"
	pt "github.com/coracle/coracle/internal/controller/podtest"
)

type pod = *corev1.Pod

// stage has a controller whose caches change only when the test says so. Owners and children are both pods.
type stage struct {
	StatusClient[pod]
	owners   *Controller[pod]
	children *Children[pod, pod]
	owner    pod
	// live is the owner as the API server has it.
	live    pod
	refusal error
	version int
	syncs   int
}

func newStage(t *testing.T) *stage {
	s := &stage{owner: pt.Pod("owner"), version: 10}
	s.live = s.owner
	informer := func() cache.SharedIndexInformer {
		return cache.NewSharedIndexInformer(&cache.ListWatch{}, &corev1.Pod{}, 0, cache.Indexers{})
	}
	events := record.NewBroadcaster()
	s.owners = NewController(controller.Env{Events: events}, Config[pod]{
		Informer: informer(),
		Client:   func(string) StatusClient[pod] { return s },
		Selector: func(pod) labels.Selector { return labels.Everything() },
		Sync: func(context.Context, pod) (time.Time, error) {
			s.syncs++
			return time.Time{}, nil
		},
	})
	s.children = Own(s.owners, informer(), func(string) Client[pod] { return s })
	t.Cleanup(func() {
		events.Shutdown()
		stopped, stop := context.WithCancel(context.Background())
		stop()
		must(t, s.owners.Run(stopped))
	})
	must(t, s.owners.config.Informer.GetStore().Add(s.owner))
	return s
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (s *stage) Get(context.Context, string, metav1.GetOptions) (pod, error) { return s.live, nil }

func (s *stage) Delete(context.Context, string, metav1.DeleteOptions) error { return nil }

func (s *stage) Create(_ context.Context, p pod, _ metav1.CreateOptions) (pod, error) {
	s.version++
	p.ResourceVersion = strconv.Itoa(s.version)
	return p, s.refusal
}

func (s *stage) wantSync(t *testing.T, want bool, when string) {
	t.Helper()
	before := s.syncs
	wakeAt, err := s.owners.sync(t.Context(), controller.KeyOf(s.owner))
	if got := s.syncs > before; got != want || wakeAt.IsZero() != want || (err == nil) != want || errors.Is(err, controller.ErrPutOff) == want {
		t.Fatalf("%s: synced %t, waking at %v, with error %v", when, got, wakeAt, err)
	}
}

func TestSyncWaitsForItsOwnWrites(t *testing.T) {
	s := newStage(t)
	store := s.children.informer.GetStore()
	first, err := s.children.Create(t.Context(), s.owner, pt.Pod("first"))
	must(t, err)
	_, err = s.children.Create(t.Context(), s.owner, pt.Pod("second"))
	must(t, err)
	s.wantSync(t, false, "with an empty cache")
	must(t, store.Add(first))
	s.wantSync(t, false, "with one of two pods")
	// The second pod came and went while the watch was broken.
	must(t, store.Replace([]any{first}, "100"))
	s.wantSync(t, true, "after a relist")

	must(t, s.children.Delete(t.Context(), s.owner, first))
	s.wantSync(t, false, "while the deleted pod looks alive")
	must(t, store.Update(pt.Pod("first", pt.Deleted)))
	s.wantSync(t, true, "once it is terminating")
}

func TestSyncWaitsOutAWriteInDoubt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStage(t)
		for _, test := range []struct {
			refusal error
			certain bool
		}{{apierrors.NewBadRequest("no"), true}, {apierrors.NewTimeoutError("slow", 0), false}, {errors.New("connection reset"), false}} {
			s.refusal = test.refusal
			if _, err := s.children.Create(t.Context(), s.owner, pt.Pod("child")); err == nil {
				t.Fatal("the refusal was lost")
			}
			s.wantSync(t, test.certain, "just after "+test.refusal.Error())
			time.Sleep(doubtLasts)
			s.wantSync(t, true, "well after "+test.refusal.Error())
		}
	})
}

func TestLargeOwnerRestsBetweenSyncs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStage(t)
		for i := range 2 * largeFamily {
			child := pt.Pod(strconv.Itoa(i))
			child.OwnerReferences = []metav1.OwnerReference{s.owners.Ref(s.owner)}
			must(t, s.children.informer.GetStore().Add(child))
			if i == largeFamily/2 || i == 2*largeFamily-1 {
				_, err := s.children.Claim(t.Context(), s.owner)
				must(t, err)
				s.wantSync(t, i < largeFamily, "with "+strconv.Itoa(i+1)+" children")
			}
		}
		time.Sleep(2 * largeFamily * restPerChild)
		s.wantSync(t, true, "after its rest")
	})
}

func TestARestEndsInTimeOrWithANewSpec(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStage(t)
		s.owners.Rest(s.owner, time.Second)
		s.wantSync(t, false, "as it rests")
		time.Sleep(time.Second)
		s.wantSync(t, true, "after its rest")

		s.owners.Rest(s.owner, time.Second)
		changed := s.owner.DeepCopy()
		changed.Generation++
		must(t, s.owners.config.Informer.GetStore().Update(changed))
		s.wantSync(t, true, "with a new spec")
	})
}

func TestDeletedOwnerInAStaleCacheAdoptsNothing(t *testing.T) {
	s := newStage(t)
	must(t, s.children.informer.GetStore().Add(pt.Pod("orphan")))
	for _, s.live = range []pod{pt.Pod("owner", pt.Deleted), pt.Pod("its namesake")} {
		if claimed, err := s.children.Claim(t.Context(), s.owner); !apierrors.IsConflict(err) || len(claimed) > 0 {
			t.Errorf("claimed %v, error %v", claimed, err)
		}
	}
}

func TestSlowStartStopsAtTheFirstBadBatch(t *testing.T) {
	tried := make([]bool, 20)
	err := SlowStart([]int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9}, func(i int) error {
		if tried[i] = true; i == 4 {
			return errors.New("quota")
		}
		return nil
	})
	if err == nil || !tried[6] || tried[7] {
		t.Errorf("error %v after trying %v", err, tried)
	}
}
