// Package resourcequota keeps each ResourceQuota's status true.
//
// Admission adds to the status before an object is stored. A count made in
// between would take the charge off again, and let too much in. So after a
// charge the controller counts only once the quota has been quiet for a while,
// which also refunds writes that failed. What is freed is counted at once.
package resourcequota

import (
	"cmp"
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	quotav1 "k8s.io/apiserver/pkg/quota/v1"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"

	"github.com/coracle/coracle/internal/controller"
	"github.com/coracle/coracle/internal/controller/inventory"
	"github.com/coracle/coracle/internal/quota"
)

const (
	quiet = 5 * time.Second
	// lookAgain is the wait for a resource that a quota names, but the API does not yet serve.
	lookAgain = 30 * time.Second
)

type recounter struct {
	loop    *controller.Loop
	client  kubernetes.Interface
	quotas  corelisters.ResourceQuotaLister
	counter *counter

	mu sync.Mutex
	// due is when each quota may next be counted. The zero time is now, whatever else happens.
	due map[controller.Key]time.Time
}

// New makes the controller. It hears of every kind's changes from everything.
func New(env controller.Env, everything *inventory.Inventory) controller.Controller {
	quotas := env.Informers.Core().V1().ResourceQuotas()
	r := &recounter{client: env.Client, quotas: quotas.Lister(), due: map[controller.Key]time.Time{}}
	r.loop = controller.NewLoop("resourcequota", 4, r.sync)
	r.counter = newCounter(r.loop, env, everything)
	controller.Watch(r.loop, quotas.Informer(), func(old, cur *corev1.ResourceQuota) {
		if cur != nil {
			r.queue(controller.KeyOf(cur), old == nil || !equality.Semantic.DeepEqual(old.Spec, cur.Spec))
		}
	})
	everything.Subscribe(r.changed)
	return r.loop
}

func (r *recounter) changed(resource inventory.Resource, old, cur metav1.Object) {
	if !resource.Namespaced {
		return
	}
	obj := cmp.Or(cur, old)
	quotas, _ := r.quotas.ResourceQuotas(obj.GetNamespace()).List(labels.Everything()) // a cache cannot fail
	for _, limit := range quotas {
		if !r.counter.limits(limit, resource.GroupResource()) {
			continue
		}
		if old == nil || cur == nil || r.counter.differs(resource.GroupResource(), old, cur) {
			r.queue(controller.KeyOf(limit), old != nil)
		}
		if pod, ok := cur.(*corev1.Pod); ok && pod.DeletionTimestamp != nil {
			r.loop.AddAfter(controller.KeyOf(limit), time.Until(quota.ChargedUntil(pod)))
		}
	}
}

func (r *recounter) queue(key controller.Key, urgent bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if due, queued := r.due[key]; urgent || queued && due.IsZero() {
		r.due[key] = time.Time{}
		r.loop.Add(key)
		return
	}
	r.due[key] = time.Now().Add(quiet)
	r.loop.AddAfter(key, quiet)
}

// postponed returns the time before which a quota must not be counted, if that is yet to come.
func (r *recounter) postponed(key controller.Key) (time.Time, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if due := r.due[key]; time.Now().Before(due) {
		return due, true
	}
	delete(r.due, key)
	return time.Time{}, false
}

func (r *recounter) sync(ctx context.Context, key controller.Key) (time.Time, error) {
	if due, ok := r.postponed(key); ok {
		return due, nil
	}
	limit, err := r.quotas.ResourceQuotas(key.Namespace).Get(key.Name)
	if err != nil {
		return time.Time{}, nil
	}
	used, err := r.counter.count(ctx, limit)
	if err != nil {
		return time.Time{}, err
	}
	if !quotav1.Equals(limit.Status.Hard, limit.Spec.Hard) || !quotav1.Equals(limit.Status.Used, used) {
		limit = limit.DeepCopy()
		limit.Status = corev1.ResourceQuotaStatus{Hard: limit.Spec.Hard, Used: used}
		_, err = r.client.CoreV1().ResourceQuotas(key.Namespace).UpdateStatus(ctx, limit, metav1.UpdateOptions{})
		if apierrors.IsConflict(err) {
			r.queue(key, true) // the write that won must not postpone this count
		}
	}
	if err == nil && len(used) < len(limit.Spec.Hard) {
		return time.Now().Add(lookAgain), nil
	}
	return time.Time{}, err
}
