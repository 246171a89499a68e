package e2e

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/informers"

	"github.com/coracle/coracle/internal/controller"
	it "github.com/coracle/coracle/internal/runtime/image/imagetest"
	"github.com/coracle/coracle/internal/testenv"
)

// load is steady work on a cluster of machines, and the record of what its clients saw.
type load struct {
	*machines
	stop    context.CancelFunc
	workers sync.WaitGroup

	mu sync.Mutex
	// written maps each ConfigMap that a server acknowledged to the version that it gave.
	written map[string]string
	// placed has every node that a server, the scheduler or an agent has said a pod is on.
	placed    map[types.UID]sets.Set[string]
	scheduled map[types.UID]sets.Set[types.UID]
	answers   int
	// lossy is set while a Service has an endpoint that is cut off. epoch counts its changes.
	lossy    bool
	epoch    int
	failures []error
}

func (m *machines) startLoad(t *testing.T) *load {
	ctx, stop := context.WithCancel(t.Context())
	l := &load{machines: m, stop: stop, written: map[string]string{}, placed: map[types.UID]sets.Set[string]{}, scheduled: map[types.UID]sets.Set[types.UID]{}}
	t.Cleanup(l.workers.Wait)
	repeat := func(pause time.Duration, work func(i int)) {
		l.workers.Go(func() {
			for i := 0; i < 100_000 && ctx.Err() == nil; i++ {
				work(i)
				time.Sleep(pause)
			}
		})
	}
	for _, server := range m.servers {
		factory := informers.NewSharedInformerFactoryWithOptions(server.Client, 0, informers.WithNamespace("default"))
		_, podsErr := factory.Core().V1().Pods().Informer().AddEventHandler(controller.Changes(l.seePod))
		_, eventsErr := factory.Core().V1().Events().Informer().AddEventHandler(controller.Changes(l.seeEvent))
		it.Check(t, errors.Join(podsErr, eventsErr))
		factory.Start(ctx.Done())
		t.Cleanup(factory.Shutdown)
		repeat(150*time.Millisecond, func(i int) { l.write(ctx, server, i) })
	}
	repeat(time.Second, func(i int) { l.replacePod(ctx, i) })
	repeat(50*time.Millisecond, func(i int) { l.ask(m.nodes[i%2]) })
	return l
}

func (l *load) locked(do func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	do()
}

func (l *load) write(ctx context.Context, server *machine, i int) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	name := fmt.Sprintf("write-%s-%d", server.Hostname, i)
	if made, err := server.Client.CoreV1().ConfigMaps("default").Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{}); err == nil {
		l.locked(func() { l.written[name] = made.ResourceVersion })
	}
}

// replacePod keeps the schedulers busy with pods that cost the nodes little. It may fail, as any request may.
func (l *load) replacePod(ctx context.Context, i int) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	pods := l.api().Client.CoreV1().Pods("default")
	_, _ = pods.Create(ctx, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("churn-", i), Labels: map[string]string{"app": "churn"}},
		Spec: corev1.PodSpec{
			AutomountServiceAccountToken: new(false), HostNetwork: true,
			Containers: []corev1.Container{{Name: "none", Image: "absent:1", ImagePullPolicy: corev1.PullNever}},
		},
	}, metav1.CreateOptions{})
	_ = pods.Delete(ctx, fmt.Sprint("churn-", i-25), *metav1.NewDeleteOptions(0))
}

func (l *load) place(pod types.UID, node string) {
	if node != "" {
		l.locked(func() { l.placed[pod] = l.placed[pod].Union(sets.New(node)) })
	}
}

func (l *load) seePod(_, pod *corev1.Pod) {
	if pod != nil {
		l.place(pod.UID, pod.Spec.NodeName)
	}
}

func (l *load) seeEvent(_, event *corev1.Event) {
	if event == nil || event.InvolvedObject.Kind != "Pod" {
		return
	}
	pod := event.InvolvedObject.UID
	if event.Source.Component == "kubelet" {
		l.place(pod, event.Source.Host)
	} else if event.Reason == "Scheduled" {
		l.place(pod, event.Message[strings.LastIndex(event.Message, " ")+1:])
		l.locked(func() { l.scheduled[pod] = l.scheduled[pod].Union(sets.New(event.UID)) })
	}
}

// ask counts any failure that a cut-off endpoint cannot have caused.
func (l *load) ask(entrance *machine) {
	var epoch int
	patience := testenv.Patience / 4
	l.locked(func() {
		if epoch = l.epoch; l.lossy {
			patience = time.Second
		}
	})
	_, err := l.askApp(entrance, patience)
	l.locked(func() {
		if err == nil {
			l.answers++
		} else if !l.lossy && epoch == l.epoch {
			l.failures = append(l.failures, fmt.Errorf("at %s through %s: %w", time.Now().Format(time.StampMilli), entrance.Hostname, err))
		}
	})
}

func (l *load) expectLosses(lossy bool) { l.locked(func() { l.lossy, l.epoch = lossy, l.epoch+1 }) }

func (l *load) awaitMore(t *testing.T, what string, more int, count func() int) {
	t.Helper()
	var start, now int
	l.locked(func() { start = count() })
	testenv.Eventually(t, fmt.Sprintf("there are %d more %s", more, what), func() error {
		if l.locked(func() { now = count() }); now < start+more {
			return fmt.Errorf("there are %d", now-start)
		}
		return nil
	})
}

func (l *load) awaitAnswers(t *testing.T) {
	t.Helper()
	l.awaitMore(t, "answers", 10, func() int { return l.answers })
}

// awaitProgress waits until writes, scheduling and traffic have all gone on since the call.
func (l *load) awaitProgress(t *testing.T) {
	t.Helper()
	l.awaitMore(t, "writes", 5, func() int { return len(l.written) })
	l.awaitMore(t, "pods scheduled", 2, func() int { return len(l.scheduled) })
	l.awaitAnswers(t)
}

// finish holds the record against the promises.
func (l *load) finish(t *testing.T) {
	l.stop()
	l.workers.Wait()
	for _, server := range l.servers {
		stored, err := server.Client.CoreV1().ConfigMaps("default").List(t.Context(), metav1.ListOptions{})
		it.Check(t, err)
		lost := maps.Clone(l.written)
		for _, found := range stored.Items {
			if lost[found.Name] == found.ResourceVersion {
				delete(lost, found.Name)
			}
		}
		if len(lost) > 0 {
			t.Errorf("%s lacks writes that were acknowledged: %v", server.Hostname, slices.Sorted(maps.Keys(lost)))
		}
	}
	l.locked(func() {
		for pod, nodes := range l.placed {
			if len(nodes) > 1 || len(l.scheduled[pod]) > 1 {
				t.Errorf("pod %s was scheduled %d times, and was on %v", pod, len(l.scheduled[pod]), sets.List(nodes))
			}
		}
		if len(l.failures) > 0 {
			t.Errorf("the app did not answer:\n%v", errors.Join(l.failures...))
		}
		t.Logf("%d writes, %d pods, %d answers", len(l.written), len(l.placed), l.answers)
	})
	l.kubectl(t, "delete", "pods", "-l", "app=churn", "--force", "--wait=false")
}
