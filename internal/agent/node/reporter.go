package node

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	coordination "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/record"
	"k8s.io/component-helpers/apimachinery/lease"
	helpers "k8s.io/component-helpers/node/util"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/coracle/coracle/internal/agent/objects"
	"github.com/coracle/coracle/internal/runtime"
	"github.com/coracle/coracle/internal/timescale"
)

const (
	// heartbeat is how often a status without news is posted. The lease is the sign of life.
	heartbeat      = 5 * time.Minute
	leaseSeconds   = 40
	requestTimeout = 10 * time.Second
	firstRetry     = 20 * time.Millisecond
	maxRetry       = 2 * time.Second
	maxImages      = 50
)

// Config is what a Reporter needs.
type Config struct {
	Description
	// Health is asked at each report, and must be cheap. Call Refresh when its answer changes.
	Health    func() Health
	Client    kubernetes.Interface
	Events    record.EventRecorder
	Images    runtime.Images
	TimeScale timescale.Scale
	// Quiet leaves out the events of a node's start, for nodes that start by the thousand.
	Quiet bool
}

// Reporter registers a node, and keeps its status true and its lease fresh.
type Reporter struct {
	Config
	wake chan struct{}
	// images is only read afresh for a heartbeat. Local nodes share their images,
	// and one that listed a new image first would attract its pods for no reason.
	images []v1.ContainerImage

	mu           sync.Mutex
	node         *v1.Node
	deleted      bool
	shuttingDown bool
	// writing serializes reports.
	writing sync.Mutex
}

// NewReporter does no I/O.
func NewReporter(config Config) *Reporter {
	return &Reporter{Config: config, wake: make(chan struct{}, 1)}
}

// Node is the latest copy of the node's object, or nil before one is known.
func (r *Reporter) Node() *v1.Node {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.node
}

// Refresh has the status posted if it has changed.
func (r *Reporter) Refresh() {
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

// Observe takes in a copy of the node's object. What others wrote over the
// agent's part of it, such as Unknown conditions, is put right.
func (r *Reporter) Observe(node *v1.Node) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.node != nil && !objects.Newer(node, r.node) {
		return
	}
	if r.node != nil && r.node.Spec.Unschedulable != node.Spec.Unschedulable {
		reason := "NodeSchedulable"
		if node.Spec.Unschedulable {
			reason = "NodeNotSchedulable"
		}
		r.announce(reason)
	}
	r.node, r.deleted = node, false
	r.Refresh()
}

// Forget takes in the deletion of the node's object. Like the kubelet, the agent
// then falls silent until it is restarted.
func (r *Reporter) Forget(node *v1.Node) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.deleted = r.node != nil && r.node.UID == node.UID
	r.Refresh()
}

// Fetch reads the node's object from the API, for a decision that must not rest on a stale copy.
func (r *Reporter) Fetch(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	node, err := r.Client.CoreV1().Nodes().Get(ctx, r.Name, metav1.GetOptions{})
	if err == nil {
		r.Observe(node)
	}
	return err
}

// Event records an event about the node.
func (r *Reporter) Event(kind, reason, message string) {
	// The kubelet gives the name as the UID, and `kubectl describe node` looks for that.
	r.Events.Event(&v1.ObjectReference{Kind: "Node", Name: r.Name, UID: types.UID(r.Name)}, kind, reason, message)
}

func (r *Reporter) announce(reason string) {
	r.Event(v1.EventTypeNormal, reason, fmt.Sprintf("Node %s status is now: %s", r.Name, reason))
}

// Register makes the node's object, Ready from the first, or takes over the one
// that exists. It keeps trying until ctx ends, and says whether it succeeded.
func (r *Reporter) Register(ctx context.Context) bool {
	if !r.Quiet {
		r.Event(v1.EventTypeNormal, "Starting", "Starting kubelet.")
	}
	r.listImages(ctx)
	return persist(ctx, "register the node", func() error {
		if r.Node() != nil {
			if err := r.report(ctx, true); !apierrors.IsNotFound(err) {
				return err
			}
		}
		node, facts := r.object(), r.facts()
		node.Status = facts.status(v1.NodeStatus{}, time.Now())
		facts.beat(&node.Status, time.Now())
		created, err := r.Client.CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{})
		if apierrors.IsAlreadyExists(err) {
			return cmp.Or(r.Fetch(ctx), err)
		}
		if err != nil {
			return err
		}
		r.Observe(created)
		if !r.Quiet {
			r.announceChanges(v1.NodeStatus{}, facts)
		}
		return nil
	})
}

// persist retries with a growing delay until try succeeds or ctx ends.
func persist(ctx context.Context, what string, try func() error) bool {
	for delay := firstRetry; ; delay = min(2*delay, maxRetry) {
		err := try()
		if err == nil || ctx.Err() != nil {
			return err == nil
		}
		if !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) {
			klog.FromContext(ctx).Error(err, "Will try again to "+what)
		}
		select {
		case <-ctx.Done():
			return false
		case <-time.After(delay):
		}
	}
}

// Run keeps a registered node's lease and status until ctx ends.
func (r *Reporter) Run(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	var renewing sync.WaitGroup
	defer renewing.Wait()
	defer cancel()
	renewing.Go(func() {
		lease.NewController(clock.RealClock{}, r.Client, r.Name, leaseSeconds, nil, r.TimeScale.LeaseRenewal(), r.Name, v1.NamespaceNodeLease, r.own).Run(ctx)
	})
	// Like the kubelet's, the first comes at random, or nodes that started together would always report together.
	beats := time.NewTimer(heartbeat/2 + rand.N(heartbeat))
	defer beats.Stop()
	for !r.gone() {
		beat := false
		select {
		case <-ctx.Done():
			return
		case <-r.wake:
		case <-beats.C:
			beat = true
			beats.Reset(heartbeat)
			r.listImages(ctx)
		}
		r.post(ctx, beat)
	}
}

func (r *Reporter) gone() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.deleted
}

// own has the lease collected with its node.
func (r *Reporter) own(l *coordination.Lease) error {
	l.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: r.Name, UID: r.Node().UID}}
	return nil
}

// ShutDown makes the node NotReady, and returns once the API knows or ctx ends.
func (r *Reporter) ShutDown(ctx context.Context) {
	r.mu.Lock()
	r.shuttingDown = true
	r.mu.Unlock()
	r.Event(v1.EventTypeNormal, "Shutdown", "Shutdown manager detected shutdown event")
	r.post(ctx, false)
}

func (r *Reporter) post(ctx context.Context, beat bool) {
	persist(ctx, "post the node's status", func() error {
		if err := r.report(ctx, beat); !apierrors.IsNotFound(err) {
			return err
		}
		return nil
	})
}

func (r *Reporter) facts() facts {
	health := r.Health()
	r.mu.Lock()
	defer r.mu.Unlock()
	return facts{Description: r.Description, Health: health, images: r.images, shuttingDown: r.shuttingDown}
}

// report posts the status if it has changed, or as a heartbeat.
func (r *Reporter) report(ctx context.Context, beat bool) error {
	r.writing.Lock()
	defer r.writing.Unlock()
	old, facts, now := r.Node(), r.facts(), time.Now()
	node := *old
	if node.Status = facts.status(old.Status, now); !beat && equality.Semantic.DeepEqual(node.Status, old.Status) {
		return nil
	}
	facts.beat(&node.Status, now)
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	updated, err := r.Client.CoreV1().Nodes().UpdateStatus(ctx, &node, metav1.UpdateOptions{})
	if apierrors.IsConflict(err) {
		return cmp.Or(r.Fetch(ctx), err)
	}
	if err != nil {
		return err
	}
	r.Observe(updated)
	r.announceChanges(old.Status, facts)
	return nil
}

func (r *Reporter) announceChanges(old v1.NodeStatus, facts facts) {
	if boot := old.NodeInfo.BootID; boot != "" && boot != r.Info.BootID {
		r.Event(v1.EventTypeWarning, "Rebooted", fmt.Sprintf("Node %s has been rebooted, boot id: %s", r.Name, r.Info.BootID))
	}
	for _, condition := range facts.conditions() {
		if _, earlier := helpers.GetNodeCondition(&old, condition.Type); earlier == nil || earlier.Status != condition.Status {
			r.announce(condition.event)
		}
	}
}

// listImages keeps the largest images, which are those that matter to the scheduler.
func (r *Reporter) listImages(ctx context.Context) {
	present, err := r.Images.ListImages(ctx, nil)
	if err != nil {
		klog.FromContext(ctx).Error(err, "Cannot list the node's images")
		return
	}
	var images []v1.ContainerImage
	for _, image := range present {
		images = append(images, v1.ContainerImage{Names: slices.Concat(image.RepoDigests, image.RepoTags), SizeBytes: int64(image.Size)})
	}
	slices.SortFunc(images, func(a, b v1.ContainerImage) int {
		return cmp.Or(cmp.Compare(b.SizeBytes, a.SizeBytes), slices.Compare(a.Names, b.Names))
	})
	r.mu.Lock()
	defer r.mu.Unlock()
	r.images = images[:min(len(images), maxImages)]
}
