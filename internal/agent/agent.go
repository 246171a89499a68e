// Package agent runs the pods of one node, real or simulated.
//
// Each pod has a worker, which owns its lifecycle.State: it feeds in what the API
// and the runtime say, carries out what lifecycle.Decide returns, and posts the
// status. Nothing polls. An idle pod has no goroutine, and at most one timer.
package agent

import (
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"

	"github.com/coracle/coracle/internal/agent/lifecycle"
	"github.com/coracle/coracle/internal/agent/node"
	"github.com/coracle/coracle/internal/agent/objects"
	"github.com/coracle/coracle/internal/agent/podspec"
	"github.com/coracle/coracle/internal/agent/probe"
	"github.com/coracle/coracle/internal/runtime"
	"github.com/coracle/coracle/internal/timescale"
)

// Component is the agent's name in events and as a field manager.
const Component = "kubelet"

// Config is what an agent works with.
type Config struct {
	Client kubernetes.Interface
	// Events has the source Component, and the node's name as its host.
	Events    record.EventRecorder
	TimeScale timescale.Scale

	Description node.Description
	// Health gives the node's size and pressure. Call RefreshNode when its answer changes.
	Health func() node.Health
	// Quiet leaves out the events of the node's start.
	Quiet bool

	Runtime runtime.Runtime
	Images  runtime.Images
	// Checker makes the attempts of probes and hooks.
	Checker probe.Checker

	// Shortfalls are none on a node that has root.
	Shortfalls Shortfalls

	// The rest may be nil.

	// Files is nil on a node that mounts no volumes and keeps no files.
	Files Files
	// Turns is shared by the agents of one process, and bounds their writes of pods.
	Turns *semaphore.Weighted
	// Services are those that containers get variables for.
	Services listers.ServiceLister
	// Settings are asked for whenever a pod needs them.
	Settings func() podspec.Settings
}

// Agent is one node's agent. Connect it to its pods with Feed.
type Agent struct {
	Config
	reporter *node.Reporter
	objects  *objects.Cache
	tasks    group
	ledger   ledger

	mu      sync.Mutex
	workers map[types.UID]*worker
	// byName has the newest pod of each name.
	byName       map[cache.ObjectName]*worker
	shuttingDown bool
}

// New makes an agent. It does no I/O.
func New(config Config) *Agent {
	if config.Files == nil {
		config.Files = noFiles{}
	}
	if config.Settings == nil {
		config.Settings = func() podspec.Settings { return podspec.Settings{} }
	}
	a := &Agent{Config: config, workers: map[types.UID]*worker{}, byName: map[cache.ObjectName]*worker{}}
	a.objects = objects.New(config.Client, a.tasks.spawn)
	a.reporter = node.NewReporter(node.Config{
		Description: config.Description, Health: config.Health, Quiet: config.Quiet,
		Client: config.Client, Events: config.Events, Images: config.Images, TimeScale: config.TimeScale,
	})
	return a
}

// Run waits until each prerequisite is closed, registers the node and runs its
// pods. Feed's channel must be among them. When ctx ends, containers keep running.
func (a *Agent) Run(ctx context.Context, prerequisites ...<-chan struct{}) error {
	for _, met := range prerequisites {
		select {
		case <-met:
		case <-ctx.Done():
			return nil
		}
	}
	a.Runtime.OnChange(func(uid string) {
		if w := a.worker(types.UID(uid)); w != nil {
			w.send(func() { w.stale = true })
		}
	})
	if err := a.collectOrphans(ctx); err != nil {
		return fmt.Errorf("look for what is left of deleted pods on node %s: %w", a.Description.Name, err)
	}
	if !a.reporter.Register(ctx) {
		return nil
	}
	a.tasks.spawn(a.reporter.Run)
	a.tasks.run(ctx)
	return nil
}

func (a *Agent) worker(uid types.UID) *worker {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.workers[uid]
}

func (a *Agent) allWorkers() (workers []*worker) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, w := range a.workers {
		workers = append(workers, w)
	}
	return workers
}

// setPod hands a copy of a pod to its worker, which it makes if need be.
func (a *Agent) setPod(pod *v1.Pod) {
	a.mu.Lock()
	defer a.mu.Unlock()
	w := a.workers[pod.UID]
	if w == nil {
		w = a.newWorker(pod)
		a.workers[pod.UID], a.byName[cache.MetaObjectToName(pod)] = w, w
	}
	w.send(func() { w.setPod(pod) })
}

// removePod has what is left of a pod cleared away. Its room is free at once,
// because the scheduler already counts it so.
func (a *Agent) removePod(pod *v1.Pod) {
	a.mu.Lock()
	defer a.mu.Unlock()
	w := a.workers[pod.UID]
	if w == nil {
		w = a.newWorker(pod)
		a.workers[pod.UID] = w
	}
	if name := cache.MetaObjectToName(pod); a.byName[name] == w {
		delete(a.byName, name)
	}
	a.ledger.release(pod.UID)
	w.send(func() { w.state.Gone = true })
}

func (a *Agent) forget(w *worker) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.workers, w.uid)
}

// collectOrphans removes the pods that were deleted while no agent was looking.
func (a *Agent) collectOrphans(ctx context.Context) error {
	orphans := map[types.UID]*v1.Pod{}
	note := func(uid types.UID, labels map[string]string) *v1.Pod {
		if orphans[uid] == nil {
			orphans[uid] = &v1.Pod{ObjectMeta: metav1.ObjectMeta{UID: uid, Name: labels[podspec.PodNameLabel], Namespace: labels[podspec.PodNamespaceLabel]}}
		}
		return orphans[uid]
	}
	containers, err := a.Runtime.ListContainers(ctx, nil)
	if err != nil {
		return err
	}
	for _, c := range containers {
		pod := note(types.UID(c.Labels[podspec.PodUIDLabel]), c.Labels)
		pod.Spec.Containers = append(pod.Spec.Containers, v1.Container{Name: c.Metadata.Name})
	}
	sandboxes, err := a.Runtime.ListPodSandbox(ctx, nil)
	if err != nil {
		return err
	}
	for _, sandbox := range sandboxes {
		note(types.UID(sandbox.Metadata.Uid), sandbox.Labels)
	}
	withFiles, err := a.Files.Pods()
	for _, uid := range withFiles {
		note(uid, nil)
	}
	for uid, pod := range orphans {
		if a.worker(uid) == nil {
			a.removePod(pod)
		}
	}
	return err
}

// Pods returns the node's pods, each with the status that the agent has for it,
// which may be ahead of the API's. They must not be changed.
func (a *Agent) Pods() (pods []*v1.Pod) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, w := range a.byName {
		pods = append(pods, w.view.Load().pod)
	}
	return pods
}

func (a *Agent) view(namespace, name string) view {
	a.mu.Lock()
	defer a.mu.Unlock()
	if w := a.byName[cache.NewObjectName(namespace, name)]; w != nil {
		return *w.view.Load()
	}
	return view{}
}

// Pod returns one of Pods.
func (a *Agent) Pod(namespace, name string) (*v1.Pod, bool) {
	pod := a.view(namespace, name).pod
	return pod, pod != nil
}

// Probes returns the recent attempts of a pod's probes, and when each is next due.
func (a *Agent) Probes(namespace, name string) []probe.Record { return a.view(namespace, name).probes }

// Node is the latest copy of the Node, or nil before it is registered.
func (a *Agent) Node() *v1.Node { return a.reporter.Node() }

func (a *Agent) setNode(node *v1.Node) { a.reporter.Observe(node) }

// RefreshNode posts the node's status, if Config.Health has a new answer.
func (a *Agent) RefreshNode() {
	a.reporter.Refresh()
	a.ledger.retryResizes()
}

// NodeEvent records an event about the node.
func (a *Agent) NodeEvent(kind, reason, message string) { a.reporter.Event(kind, reason, message) }

// Evict fails a pod because the node is short of something, and gives it at most
// grace to stop. The channel is closed once the pod holds nothing on the node.
func (a *Agent) Evict(uid types.UID, message string, grace time.Duration) <-chan struct{} {
	w := a.worker(uid)
	if w == nil {
		done := make(chan struct{})
		close(done)
		return done
	}
	w.send(func() {
		w.end(lifecycle.Ending{Reason: lifecycle.Evicted, Message: message, Grace: &grace, Disruption: true})
	})
	return w.released
}

// podNode is what a pod's configuration takes from the node now.
func (a *Agent) podNode() podspec.Node {
	health := a.Health()
	return podspec.Node{
		IP: a.Description.Address, Labels: a.Node().Labels, Capacity: health.Capacity, Allocatable: health.Allocatable, Settings: a.Settings(),
	}
}
