package podgc

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/controller"
	"github.com/coracle/coracle/internal/controller/owned"
	"github.com/coracle/coracle/internal/podstatus"
)

// quarantine is how long a node must be missing before its pods go: it may only be registering again.
const quarantine = 40 * time.Second

// The loop's keys name a pod, or with no namespace a node, or with neither the count of finished pods.
var countFinished = controller.Key{}

type collector struct {
	*controller.Loop
	client      kubernetes.Interface
	pods, nodes cache.SharedIndexInformer
	onNode      controller.Index[*corev1.Pod]
	quarantine  time.Duration
	finished    atomic.Int64
	// missingSince maps the name of a node that has pods and does not exist to a time.Time.
	missingSince sync.Map
}

// New makes the pod collector.
func New(env controller.Env) controller.Controller {
	core := env.Informers.Core().V1()
	c := &collector{client: env.Client, pods: core.Pods().Informer(), nodes: core.Nodes().Informer(), quarantine: env.TimeScale.Of(quarantine)}
	c.Loop = controller.NewLoop("pod collector", 2, c.sync)
	c.onNode = controller.PodsByNode(c.Loop, env)
	controller.Watch(c.Loop, c.pods, c.podChanged)
	controller.Watch(c.Loop, c.nodes, func(old, cur *corev1.Node) {
		if cur == nil {
			c.Add(controller.KeyOf(old))
		} else if old == nil || outOfService(cur) {
			c.Add(controller.KeyOf(cur))
		}
	})
	return c
}

func (c *collector) podChanged(old, cur *corev1.Pod) {
	if old != nil && podstatus.Finished(old) {
		c.finished.Add(-1)
	}
	if cur == nil {
		return
	}
	if podstatus.Finished(cur) && c.finished.Add(1) > MaxFinished {
		c.Add(countFinished)
	}
	switch Decide(cur, c.node(cur.Spec.NodeName)) {
	case NeverPlaced:
		c.Add(controller.KeyOf(cur))
	case NodeGone, OutOfService:
		c.Add(controller.Key{Name: cur.Spec.NodeName})
	}
}

func (c *collector) node(name string) *corev1.Node {
	node, _ := owned.Cached[*corev1.Node](c.nodes, controller.Key{Name: name})
	return node
}

func (c *collector) sync(ctx context.Context, key controller.Key) (time.Time, error) {
	if key == countFinished {
		return time.Time{}, c.removeExcess(ctx)
	}
	if key.Namespace == "" {
		return c.syncNode(ctx, key.Name)
	}
	if pod, found := owned.Cached[*corev1.Pod](c.pods, key); found && Decide(pod, nil) == NeverPlaced {
		return time.Time{}, c.remove(ctx, pod, NeverPlaced)
	}
	return time.Time{}, nil
}

func (c *collector) syncNode(ctx context.Context, name string) (time.Time, error) {
	node, pods := c.node(name), c.onNode.Get(name)
	if node == nil && len(pods) > 0 {
		since, _ := c.missingSince.LoadOrStore(name, time.Now())
		if due := since.(time.Time).Add(c.quarantine); time.Now().Before(due) {
			return due, nil
		}
		if _, err := c.client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			return time.Time{}, err
		}
	}
	err := owned.Each(pods, func(pod *corev1.Pod) error {
		if why := Decide(pod, node); why != "" {
			return c.remove(ctx, pod, why)
		}
		return nil
	})
	if err == nil {
		c.missingSince.Delete(name)
	}
	return time.Time{}, err
}

func (c *collector) removeExcess(ctx context.Context) error {
	var finished []*corev1.Pod
	for _, obj := range c.pods.GetStore().List() {
		if pod := obj.(*corev1.Pod); podstatus.Finished(pod) && pod.DeletionTimestamp == nil {
			finished = append(finished, pod)
		}
	}
	return owned.Each(Excess(finished, MaxFinished), func(pod *corev1.Pod) error { return c.remove(ctx, pod, TooMany) })
}

// remove marks a pod as failed, so that its controller counts it, and deletes it with no grace.
func (c *collector) remove(ctx context.Context, pod *corev1.Pod, why Reason) (err error) {
	pods := c.client.CoreV1().Pods(pod.Namespace)
	if !podstatus.Finished(pod) {
		failed := pod.DeepCopy()
		failed.Status.Phase = corev1.PodFailed
		if why == NodeGone {
			podstatus.SetCondition(&failed.Status, corev1.PodCondition{
				Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, ObservedGeneration: pod.Generation,
				Reason: "DeletionByPodGC", Message: "PodGC: node no longer exists",
			}, time.Now())
		}
		_, err = pods.UpdateStatus(ctx, failed, metav1.UpdateOptions{})
	}
	if err == nil {
		err = pods.Delete(ctx, pod.Name, metav1.DeleteOptions{GracePeriodSeconds: ptr.To[int64](0), Preconditions: metav1.NewUIDPreconditions(string(pod.UID))})
	}
	if controller.IgnoreNotFound(err) != nil {
		return fmt.Errorf("remove pod %s (%s): %w", controller.KeyOf(pod), why, err)
	}
	return nil
}
