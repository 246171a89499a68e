package dashboard

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/coracle/coracle/internal/controller"
	"github.com/coracle/coracle/internal/view"
)

const (
	// pollEvery is how often an open page's node usage is read, for metrics cannot be watched.
	pollEvery    = 3 * time.Second
	pollPatience = 10 * time.Second
)

// watcher keeps the board current. Its informers reconnect by themselves.
type watcher struct {
	cluster     *view.Cluster
	board       *board
	factory     informers.SharedInformerFactory
	nodes, pods cache.SharedIndexInformer

	mu sync.Mutex
	// denied is why an informer has not got its first list.
	denied map[cache.SharedIndexInformer]string
}

func newWatcher(cluster *view.Cluster, b *board) (*watcher, error) {
	factory := informers.NewSharedInformerFactoryWithOptions(cluster.Client, 0, informers.WithTransform(func(object any) (any, error) {
		if meta, ok := object.(metav1.Object); ok {
			meta.SetManagedFields(nil)
		}
		return object, nil
	}))
	w := &watcher{
		cluster: cluster, board: b, factory: factory, denied: map[cache.SharedIndexInformer]string{},
		nodes: factory.Core().V1().Nodes().Informer(), pods: factory.Core().V1().Pods().Informer(),
	}
	plots := map[cache.ObjectName][]point{} // one informer's handler is never called twice at once
	plot := func(hpa *autoscalingv2.HorizontalPodAutoscaler) any {
		item := autoscalerItemOf(hpa, plots[cache.MetaObjectToName(hpa)], time.Now())
		plots[cache.MetaObjectToName(hpa)] = item.Points
		return item
	}
	keep := func(cache.ObjectName) {}
	return w, errors.Join(
		show(w, w.nodes, "node", nodeItemOf, keep),
		show(w, w.pods, "pod", podItemOf, keep),
		show(w, factory.Autoscaling().V2().HorizontalPodAutoscalers().Informer(), "hpa", plot, func(name cache.ObjectName) { delete(plots, name) }),
	)
}

// show puts each of an informer's objects on the board, as KIND/[NAMESPACE/]NAME.
func show[T metav1.Object](w *watcher, informer cache.SharedIndexInformer, kind string, itemOf func(T) any, gone func(cache.ObjectName)) error {
	var none T
	_, err := informer.AddEventHandler(controller.Changes(func(old, cur T) {
		if any(cur) == any(none) {
			gone(cache.MetaObjectToName(old))
			w.board.remove(kind + "/" + cache.MetaObjectToName(old).String())
		} else {
			w.board.put(kind+"/"+cache.MetaObjectToName(cur).String(), itemOf(cur))
		}
	}))
	return errors.Join(err, informer.SetWatchErrorHandlerWithContext(func(_ context.Context, _ *cache.Reflector, err error) {
		var refusal *apierrors.StatusError
		if errors.As(err, &refusal) {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.denied[informer] = fmt.Sprintf("Not shown: %v", refusal)
		}
	}))
}

func (w *watcher) run(ctx context.Context) {
	w.factory.StartWithContext(ctx)
	defer w.factory.Shutdown()
	for {
		var again <-chan time.Time
		if w.board.watched() {
			w.poll(ctx)
			again = time.After(pollEvery)
		}
		select {
		case <-ctx.Done():
			return
		case <-again:
		case <-w.board.opened:
		}
	}
}

func (w *watcher) poll(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, pollPatience)
	defer cancel()
	state, usage := health{Gaps: []string{}}, map[string]amounts{}
	var metrics metricsv1beta1.NodeMetricsList
	if err := w.cluster.Ask(ctx, "/version", new(version.Info)); err != nil {
		state.Gaps = append(state.Gaps, fmt.Sprintf("The cluster does not answer, so this is its last known state: %v", err))
	} else if state.Reachable = true; w.cluster.Ask(ctx, "/apis/metrics.k8s.io/v1beta1/nodes", &metrics) != nil {
		state.Gaps = append(state.Gaps, "Used resources are not shown, because the metrics API cannot be read.")
	}
	for _, node := range metrics.Items {
		usage[node.Name] = amountsOf(node.Usage)
	}
	w.mu.Lock()
	maps.DeleteFunc(w.denied, func(informer cache.SharedIndexInformer, _ string) bool { return informer.HasSynced() })
	state.Gaps = append(state.Gaps, slices.Sorted(maps.Values(w.denied))...)
	w.mu.Unlock()
	w.board.put("health", state)
	w.board.put("usage", usage)
}

// view starts a report that takes nodes and pods from the watcher's caches.
func (w *watcher) view(ctx context.Context) *view.View {
	v := w.cluster.View(ctx)
	supply[*corev1.Node](v, w.nodes)
	supply[*corev1.Pod](v, w.pods)
	return v
}

func supply[T view.Object](v *view.View, informer cache.SharedIndexInformer) {
	if informer.HasSynced() {
		var all []T
		for _, object := range informer.GetStore().List() {
			all = append(all, object.(T))
		}
		view.Supply(v, all)
	}
}
