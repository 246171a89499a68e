package autoscaler

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/retry"

	"github.com/coracle/coracle/internal/controller"
	"github.com/coracle/coracle/internal/controller/owned"
)

const (
	period = 15 * time.Second
	// shortestPeriod keeps a large time scale from making a busy loop.
	shortestPeriod = 200 * time.Millisecond
	workers        = 5
)

type autoscaler = autoscalingv2.HorizontalPodAutoscaler

// Controller looks at each autoscaler once a period, and at once when its spec changes.
type Controller struct {
	*controller.Loop
	env         controller.Env
	source      *Source
	autoscalers cache.SharedIndexInformer
	pods        corelisters.PodLister
	events      record.EventRecorder
	memory      memories
}

// New makes the controller.
func New(env controller.Env) (*Controller, error) {
	source, err := NewSource(env.Config)
	if err != nil {
		return nil, fmt.Errorf("make the autoscaler's clients: %w", err)
	}
	c := &Controller{
		env: env, source: source,
		autoscalers: env.Informers.Autoscaling().V2().HorizontalPodAutoscalers().Informer(),
		pods:        env.Informers.Core().V1().Pods().Lister(),
		events:      env.Recorder("horizontal-pod-autoscaler"),
	}
	c.Loop = controller.NewLoop("horizontal-pod-autoscaler", workers, c.sync)
	env.Routes.HandleFunc("GET "+HistoryPath+"{namespace}/{name}", c.memory.serveHistory)
	c.Await(env.Informers.Core().V1().Pods().Informer())
	controller.Watch(c.Loop, c.autoscalers, func(old, cur *autoscaler) {
		switch {
		case cur == nil:
			c.Add(controller.KeyOf(old))
		case old == nil || old.UID != cur.UID || !equality.Semantic.DeepEqual(old.Spec, cur.Spec):
			c.Add(controller.KeyOf(cur))
		}
	})
	return c, nil
}

func (c *Controller) sync(ctx context.Context, key controller.Key) (time.Time, error) {
	cached, found := owned.Cached[*autoscaler](c.autoscalers, key)
	if !found {
		c.memory.forget(key)
		return time.Time{}, nil
	}
	hpa := cached.DeepCopy()
	c.reconcile(ctx, hpa)
	if ctx.Err() == nil && !equality.Semantic.DeepEqual(cached.Status, hpa.Status) {
		// A failure is not retried early: that would also scale again before its time.
		_, err := c.env.Client.AutoscalingV2().HorizontalPodAutoscalers(hpa.Namespace).UpdateStatus(ctx, hpa, metav1.UpdateOptions{})
		if err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			c.warn(hpa, Finding{FailedUpdateStatus, err.Error()})
		}
	}
	return time.Now().Add(max(c.env.TimeScale.Of(period), shortestPeriod)), nil
}

// reconcile scales the target, and leaves the new status in hpa.
func (c *Controller) reconcile(ctx context.Context, hpa *autoscaler) {
	state, err := c.observe(ctx, hpa)
	if err != nil {
		c.warn(hpa, Finding{FailedGetScale, err.Error()})
		setConditions(hpa, able(false, findingf(FailedGetScale, "the HPA controller was unable to get the target's current scale: %v", err)))
		return
	}
	d := Decide(state)
	c.warn(hpa, d.Warnings...)
	hpa.Status.CurrentReplicas, hpa.Status.CurrentMetrics = state.current(), nil
	for _, p := range d.Proposals {
		hpa.Status.CurrentMetrics = append(hpa.Status.CurrentMetrics, p.Status)
	}
	if d.Replicas != state.current() {
		c.rescale(ctx, hpa, state, &d)
	}
	if !d.Failed {
		hpa.Status.DesiredReplicas = d.Replicas
	}
	setConditions(hpa, d.Conditions...)
	c.memory.update(hpa, func(m *remembered) { m.history = d.History })
}

func (c *Controller) observe(ctx context.Context, hpa *autoscaler) (State, error) {
	scale, err := c.source.Scale(ctx, hpa)
	if err != nil {
		return State{}, err
	}
	s := State{Spec: hpa.Spec, Scale: scale, TimeScale: c.env.TimeScale}
	selector, err := labels.Parse(scale.Status.Selector)
	if err != nil || selector.Empty() {
		selector = nil // Decide says what is wrong with it
	}
	c.memory.update(hpa, func(m *remembered) { s.History, m.selector = m.history, selector })
	if selector != nil && s.NeedsMetrics() {
		s.Readings = c.source.Read(ctx, hpa, selector)
		if s.Pods, err = c.pods.Pods(hpa.Namespace).List(selector); err != nil {
			return State{}, err
		}
		// In order, so that a message which names the first bad pod stays the same.
		slices.SortFunc(s.Pods, func(a, b *corev1.Pod) int { return strings.Compare(a.Name, b.Name) })
		s.Claimants = c.memory.claimants(hpa.Namespace, s.Pods)
	}
	s.Now = time.Now()
	return s, nil
}

func (c *Controller) rescale(ctx context.Context, hpa *autoscaler, s State, d *Decision) {
	scale := s.Scale.DeepCopy()
	err := retry.RetryOnConflict(retry.DefaultRetry, func() (err error) {
		if scale == nil {
			if scale, err = c.source.Scale(ctx, hpa); err != nil {
				return err
			}
		}
		scale.Spec.Replicas = d.Replicas
		err, scale = c.source.setScale(ctx, hpa, scale), nil
		return err
	})
	if err != nil {
		c.warn(hpa, findingf(FailedRescale, "New size: %d; reason: %s; error: %v", d.Replicas, d.Why, err))
		d.note(able(false, findingf(FailedUpdateScale, "the HPA controller was unable to update the target scale: %v", err)))
		d.Failed = true
		return
	}
	c.events.Eventf(hpa, corev1.EventTypeNormal, string(SuccessfulRescale), "New size: %d; reason: %s", d.Replicas, d.Why)
	d.note(able(true, findingf(SucceededRescale, "the HPA controller was able to update the target scale to %d", d.Replicas)))
	d.History = d.History.Scaled(s.current(), d.Replicas, s.Now)
	hpa.Status.LastScaleTime = new(metav1.Now())
}

func (c *Controller) warn(hpa *autoscaler, findings ...Finding) {
	for _, f := range findings {
		c.events.Event(hpa, corev1.EventTypeWarning, string(f.Reason), f.Message)
	}
}

// setConditions keeps the time of a condition whose status ends up as it was.
func setConditions(hpa *autoscaler, conditions ...Condition) {
	before := slices.Clone(hpa.Status.Conditions)
	for _, c := range conditions {
		next := autoscalingv2.HorizontalPodAutoscalerCondition{
			Type: c.Type, Status: c.Status, Reason: string(c.Reason), Message: c.Message, LastTransitionTime: metav1.Now(),
		}
		ofType := func(other autoscalingv2.HorizontalPodAutoscalerCondition) bool { return other.Type == c.Type }
		if i := slices.IndexFunc(before, ofType); i >= 0 && before[i].Status == c.Status {
			next.LastTransitionTime = before[i].LastTransitionTime
		}
		if i := slices.IndexFunc(hpa.Status.Conditions, ofType); i >= 0 {
			hpa.Status.Conditions[i] = next
		} else {
			hpa.Status.Conditions = append(hpa.Status.Conditions, next)
		}
	}
}
