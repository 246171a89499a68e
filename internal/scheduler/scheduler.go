// Package scheduler binds waiting pods to nodes. Package placement makes each
// decision; this one keeps the snapshot current, orders and retries the pods,
// and writes the results.
//
// Decisions are made one at a time and take effect in the snapshot at once.
// Writes follow on many goroutines, so the API server's latency does not limit
// how many pods are placed in a second.
package scheduler

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"

	"github.com/coracle/coracle/internal/controller"
)

// writers is enough requests at once for etcd to share each fsync among many.
// More would only bind pods faster than their nodes get to report on them.
const writers = 32

// Scheduler is the default scheduler.
type Scheduler struct {
	client  kubernetes.Interface
	events  record.EventRecorder
	metrics *schedulerMetrics
	// deciding has a single key, which stands for the whole queue.
	deciding *controller.Loop
	// writing has a key for each pod, so that one pod's writes stay in order.
	writing *controller.Loop

	// mu guards planner and its entries. It is never held during a request.
	mu      sync.Mutex
	planner *planner
	// provisioning are the assigned pods that wait for their claims to be bound.
	provisioning map[controller.Key]struct{}
}

// New makes a scheduler.
func New(env controller.Env) *Scheduler {
	s := &Scheduler{
		client:       env.Client,
		events:       env.Recorder(corev1.DefaultSchedulerName),
		metrics:      registeredMetrics(),
		planner:      newPlanner(env.TimeScale),
		provisioning: map[controller.Key]struct{}{},
	}
	s.deciding = controller.NewLoop("scheduler", 1, s.decide)
	s.writing = controller.NewLoop("binder", writers, s.write)
	core, apps := env.Informers.Core().V1(), env.Informers.Apps().V1()
	for _, informer := range []cache.SharedInformer{
		core.Nodes().Informer(), core.Pods().Informer(), core.Namespaces().Informer(), core.Services().Informer(),
		core.ReplicationControllers().Informer(), apps.ReplicaSets().Informer(), apps.StatefulSets().Informer(),
		core.PersistentVolumes().Informer(), core.PersistentVolumeClaims().Informer(),
		env.Informers.Storage().V1().StorageClasses().Informer(), env.Informers.Policy().V1().PodDisruptionBudgets().Informer(),
	} {
		controller.Watch(s.deciding, informer, s.observe)
	}
	return s
}

// Run schedules until ctx ends.
func (s *Scheduler) Run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.deciding.Run(ctx) })
	group.Go(func() error { return s.writing.Run(ctx) })
	return group.Wait()
}

// locked runs fn with the planner to itself, and has any pod that fn made due decided.
func (s *Scheduler) locked(fn func(p *planner)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	fn(s.planner)
	s.metrics.setPending(&s.planner.queue)
	if len(s.planner.queue.due) > 0 {
		s.deciding.Add(controller.Key{})
	}
}

func (s *Scheduler) observe(old, cur metav1.Object) {
	s.locked(func(p *planner) {
		obj := cur
		if cur != nil {
			p.set(cur)
		} else {
			obj = old
			p.remove(old)
		}
		switch obj.(type) {
		case *corev1.Pod:
			// What the pod was last told may have been judged against an older copy of it.
			if e := p.entries[controller.KeyOf(obj)]; e != nil && e.state == unschedulable {
				s.writing.Add(controller.KeyOf(obj))
			}
		case *corev1.PersistentVolumeClaim, *corev1.PersistentVolume, *corev1.Node:
			for key := range s.provisioning {
				s.writing.Add(key)
			}
			clear(s.provisioning)
		}
	})
}

// decide takes one pod at a time, so that changes get their turn at the lock.
func (s *Scheduler) decide(context.Context, controller.Key) (time.Time, error) {
	s.locked(func(p *planner) {
		start := time.Now()
		if e := p.next(start); e != nil {
			s.metrics.decided(e, time.Since(start))
			s.writing.Add(controller.KeyOf(e.pod.Object))
		}
	})
	return time.Time{}, nil
}
