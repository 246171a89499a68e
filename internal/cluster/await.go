package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/coracle/coracle/internal/cluster/control"
	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/nodestatus"
)

// failuresToGiveUp is how often a part may die while a command waits for it.
const failuresToGiveUp = 3

// readyPatience is how long a command waits for parts to start. An emulated machine needs CORACLE_WAIT.
func readyPatience() (time.Duration, error) {
	text := cmp.Or(os.Getenv("CORACLE_WAIT"), "3m")
	patience, err := time.ParseDuration(text)
	if err != nil || patience <= 0 {
		return 0, fmt.Errorf("CORACLE_WAIT is a duration such as 10m, not %q", text)
	}
	return patience, nil
}

// awaitCluster waits until a pod can be created and will run on any node. A
// stored Ready condition may be from before since, so each node must also have
// renewed its lease after it.
func (c Cluster) awaitCluster(ctx context.Context, described *spec.Cluster, before control.State, since time.Time) error {
	return c.await(ctx, described, before, func(ctx context.Context, w *watcher) error {
		accounts := w.watch(ctx, w.client.CoreV1().RESTClient(), "serviceaccounts", metav1.NamespaceDefault, "default", &corev1.ServiceAccount{})
		configMaps := w.watch(ctx, w.client.CoreV1().RESTClient(), "configmaps", metav1.NamespaceDefault, "kube-root-ca.crt", &corev1.ConfigMap{})
		nodes := w.watchNodes(ctx)
		err := w.until(ctx, func() string {
			if !has(accounts, "default/default") || !has(configMaps, "default/kube-root-ca.crt") {
				return "the control plane"
			}
			return ""
		})
		if err != nil {
			return err
		}
		c.Progress.Step("Control plane is at %s", described.URL())
		names := NodeNames(described)
		if err := w.until(ctx, func() string { return nodes.firstUnready(names, described.Simulated, since) }); err != nil {
			return err
		}
		if described.Simulated > 0 {
			names = append(names, fmt.Sprintf("%d simulated", described.Simulated))
		}
		c.Progress.Step("Nodes are Ready: %s", strings.Join(names, ", "))
		return nil
	})
}

// awaitNodes waits until each node is Ready, and has renewed its lease after its time.
func (c Cluster) awaitNodes(ctx context.Context, described *spec.Cluster, before control.State, since map[string]time.Time) error {
	return c.await(ctx, described, before, func(ctx context.Context, w *watcher) error {
		nodes := w.watchNodes(ctx)
		for _, name := range slices.Sorted(maps.Keys(since)) {
			if err := w.until(ctx, func() string { return nodes.firstUnready([]string{name}, 0, since[name]) }); err != nil {
				return err
			}
		}
		return nil
	})
}

// await runs wait, and gives up early if a part keeps dying.
func (c Cluster) await(ctx context.Context, described *spec.Cluster, before control.State, wait func(context.Context, *watcher) error) error {
	client, err := c.client(described)
	if err != nil {
		return err
	}
	patience, err := readyPatience()
	if err != nil {
		return err
	}
	w := &watcher{client: client, changed: make(chan struct{}, 1)}
	defer w.running.Wait()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("gave up after %v, which CORACLE_WAIT can lengthen; the logs are named by: %s", patience, c.Command("status")))
	defer cancel()
	w.running.Go(func() { fail(c.watchParts(ctx, before)) })
	// A cluster that fails to be created is erased with its logs, so this may be the only sight of them.
	if err = wait(ctx, w); err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) && len(described.Nodes) > 0 {
		return fmt.Errorf("%w%s", err, lastLines(c.Dir.Log(described.Nodes[0].Name+"."+spec.Agent)))
	}
	return err
}

func (c Cluster) watchParts(ctx context.Context, before control.State) error {
	earlier := map[string]int{}
	for _, part := range before.Parts {
		earlier[part.Log] = part.Failures
	}
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(200 * time.Millisecond):
		}
		state, err := control.Ask(ctx, c.Dir, control.Request{Action: control.Look})
		if err != nil {
			return fmt.Errorf("%w%s", err, lastLines(c.Dir.Log(spec.Supervisor)))
		}
		for _, part := range state.Parts {
			if part.Failures-earlier[part.Log] >= failuresToGiveUp {
				return fmt.Errorf("the %s keeps failing: %s%s", strings.TrimSuffix(part.Name+" of "+part.Node, " of "), part.LastFailure, lastLines(part.Log))
			}
		}
	}
}

// lastLines quotes the end of a log, for an error.
func lastLines(path string) string {
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	_, _ = file.Seek(-4096, io.SeekEnd) // a shorter file is read from its start
	tail, err := io.ReadAll(file)
	if err != nil || len(tail) == 0 {
		return ""
	}
	lines := strings.Split(strings.TrimSpace(string(tail)), "\n")
	// An error that names its cause says more than the lines around it.
	if at := strings.LastIndex("\n"+string(tail), "\nError: "); at >= 0 && strings.Count(string(tail[at:]), "\n") <= 3 {
		return "\n" + strings.TrimSpace(strings.TrimPrefix(string(tail[at:]), "Error: "))
	}
	return "\nIts log ends:\n  " + strings.Join(lines[max(len(lines)-15, 0):], "\n  ")
}

// watcher looks again at a condition whenever something that it watches changes.
type watcher struct {
	client  kubernetes.Interface
	changed chan struct{}
	running sync.WaitGroup
}

// watch follows the object of this name, or all if it is empty.
func (w *watcher) watch(ctx context.Context, client cache.Getter, resource, namespace, name string, kind runtime.Object) cache.Store {
	selector := fields.Everything()
	if name != "" {
		selector = fields.OneTermEqualSelector(metav1.ObjectNameField, name)
	}
	poke := func(any) {
		select {
		case w.changed <- struct{}{}:
		default:
		}
	}
	store, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(client, resource, namespace, selector),
		ObjectType:    kind,
		Handler:       cache.ResourceEventHandlerFuncs{AddFunc: poke, UpdateFunc: func(_, cur any) { poke(cur) }},
	})
	w.running.Go(func() { informer.RunWithContext(ctx) })
	return store
}

// until returns once awaited names nothing.
func (w *watcher) until(ctx context.Context, awaited func() string) error {
	for what := awaited(); what != ""; what = awaited() {
		select {
		case <-ctx.Done():
			if cause := context.Cause(ctx); !errors.Is(cause, context.Canceled) {
				return fmt.Errorf("waiting for %s: %w", what, cause)
			}
			return ctx.Err()
		case <-w.changed:
		}
	}
	return nil
}

func has(store cache.Store, key string) bool {
	_, exists, _ := store.GetByKey(key)
	return exists
}

type nodeView struct{ nodes, leases cache.Store }

func (w *watcher) watchNodes(ctx context.Context) nodeView {
	return nodeView{
		nodes:  w.watch(ctx, w.client.CoreV1().RESTClient(), "nodes", "", "", &corev1.Node{}),
		leases: w.watch(ctx, w.client.CoordinationV1().RESTClient(), "leases", corev1.NamespaceNodeLease, "", &coordinationv1.Lease{}),
	}
}

// firstUnready names one of the nodes that is not ready yet, or else the others if too few of those are.
func (v nodeView) firstUnready(names []string, others int, since time.Time) string {
	for _, name := range names {
		if !v.ready(name, since) {
			return "node " + name
		}
	}
	if others == 0 {
		return ""
	}
	all := v.nodes.ListKeys()
	if len(all) < len(names)+others || len(slices.DeleteFunc(all, func(name string) bool { return !v.ready(name, since) })) < len(names)+others {
		return "the simulated nodes"
	}
	return ""
}

func (v nodeView) ready(name string, since time.Time) bool {
	node, registered, _ := v.nodes.GetByKey(name)
	lease, leased, _ := v.leases.GetByKey(corev1.NamespaceNodeLease + "/" + name)
	return registered && leased && nodestatus.UpSince(node.(*corev1.Node), lease.(*coordinationv1.Lease), since)
}
