package explain

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/coracle/coracle/internal/controller/autoscaler"
	"github.com/coracle/coracle/internal/view"
)

// The causes of an autoscaler that is not simply on target.
const (
	NoScaleTarget  Cause = "NoScaleTarget"
	ScalingOff     Cause = "ScalingOff"
	NoMetrics      Cause = "NoMetrics"
	SharedTarget   Cause = "SharedTarget"
	Rescaling      Cause = "Rescaling"
	Stabilizing    Cause = "Stabilizing"
	ScalingLimited Cause = "ScalingLimited"
)

type hpa = autoscalingv2.HorizontalPodAutoscaler

// autoscalerCase is an autoscaler's next decision, made from what it would read now.
type autoscalerCase struct {
	*Explanation
	autoscaler.State
	decision autoscaler.Decision
	// target is the kind and name of what it scales.
	target string
}

func explainAutoscaler(v *view.View, object *hpa, e *Explanation) {
	ref := object.Spec.ScaleTargetRef
	a := autoscalerCase{Explanation: e, target: ref.Kind + " " + ref.Name}
	switch err := a.read(v, object); {
	case apierrors.IsForbidden(err):
		v.Gap("Could not read what the autoscaler decides from: %v", err)
		e.is(Unknown, "last wanted %s for %s", count(object.Status.DesiredReplicas, "replica"), a.target)
	case err != nil:
		e.is(NoScaleTarget, "does nothing, because it cannot read the size of %s: %v", a.target, err)
		e.then("Correct spec.scaleTargetRef, or create %s.", a.target)
	default:
		a.decision = autoscaler.Decide(a.State)
		a.showArithmetic()
		a.conclude(object)
	}
	if at := object.Status.LastScaleTime; at != nil {
		e.History = append(e.History, "It last changed the size at "+when(at.Time, v.Now)+".")
	}
	e.recall(v, eventsOf(v, object))
}

func (a *autoscalerCase) read(v *view.View, object *hpa) error {
	source, err := autoscaler.NewSource(v.Config)
	if err != nil {
		return err
	}
	a.State = autoscaler.State{Spec: object.Spec, Now: v.Now, TimeScale: v.TimeScale}
	if a.Scale, err = source.Scale(v.Context, object); err != nil {
		return err
	}
	if !v.Coracle {
		v.Gap("Only Coracle tells an autoscaler's recent recommendations, so the window is taken to start now, and its controller to have the default flags.")
	} else if err := v.Ask(v.Context, autoscaler.HistoryPath+object.Namespace+"/"+object.Name, &a.State.History); err != nil {
		v.Gap("Could not read the autoscaler's recent recommendations, so the window is taken to start now: %v", err)
	}
	selector, err := labels.Parse(a.Scale.Status.Selector)
	if err != nil || selector.Empty() || !a.NeedsMetrics() {
		return nil // Decide says why it needs no more
	}
	pods, ok := view.List[*corev1.Pod](v, object.Namespace)
	if !ok {
		return apierrors.NewForbidden(corev1.Resource("pods"), "", errors.New("they could not be listed"))
	}
	a.Pods = slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return !selector.Matches(labels.Set(pod.Labels)) })
	a.Readings = source.Read(v.Context, object, selector)
	for _, reading := range a.Readings {
		if apierrors.IsForbidden(reading.Err) { // we may not read it, but the controller may
			return reading.Err
		}
	}
	return nil
}

func (a *autoscalerCase) showArithmetic() {
	const title = "Arithmetic"
	for i, p := range a.decision.Proposals {
		load, ok := autoscaler.LoadOf(a.Spec.Metrics[i], p.Status)
		if !ok {
			a.show(title, "Metric %d cannot be read: %s.", i+1, cmp.Or(p.Failure, &autoscaler.Finding{Message: "its target is zero"}).Message)
			continue
		}
		w := p.Working
		a.show(title, "%s is %s against a target of %s, a ratio of %.2f.", load.Metric, load.Current, load.Target, load.Ratio)
		if w.Missing+w.Unready > 0 {
			a.show(title, "With %s unmeasured and %d not yet ready, and the most cautious guess for those, it is %.2f.", count(w.Missing, "pod"), w.Unready, w.Ratio)
		}
		switch {
		case w.Tolerated:
			a.show(title, "That is within the tolerance, so it asks for no change.")
		case w.Reversed:
			a.show(title, "That points the other way, so it asks for no change.")
		default:
			a.show(title, "%s times %.2f, rounded up, asks for %d.", count(w.Pods, "pod"), w.Ratio, p.Replicas)
		}
	}
}

func (a *autoscalerCase) conclude(object *hpa) {
	d, size := a.decision, count(a.Scale.Spec.Replicas, "replica")
	active, able, limit := d.Finding(autoscalingv2.ScalingActive), d.Finding(autoscalingv2.AbleToScale), d.Finding(autoscalingv2.ScalingLimited)
	// Only the controller knows every other autoscaler's selector.
	shared := slices.IndexFunc(object.Status.Conditions, func(c autoscalingv2.HorizontalPodAutoscalerCondition) bool {
		return c.Reason == string(autoscaler.AmbiguousSelector)
	})
	switch {
	case active.Reason == autoscaler.ScalingDisabled:
		a.is(ScalingOff, "does nothing, because %s was scaled to zero, which switches autoscaling off", a.target)
		a.then("Switch it on with: %s", a.kubectl("scale %s --replicas 1", strings.ToLower(strings.Replace(a.target, " ", "/", 1))))
	case shared >= 0 && a.NeedsMetrics():
		a.is(SharedTarget, "does nothing, because %s", object.Status.Conditions[shared].Message)
		a.then("Delete all but one of them. One autoscaler can follow several metrics.")
	case d.Failed:
		a.is(NoMetrics, "leaves %s at %s, because %s", a.target, size, active.Message)
		a.then("It tries again each period. A percentage needs a request for that resource on every container, and any metric needs Ready pods and an API that serves it.")
	case d.Replicas != a.Scale.Spec.Replicas:
		a.is(Rescaling, "is about to take %s from %s to %d: %s", a.target, size, d.Replicas, d.Why)
		if d.Replicas != d.Wanted && a.NeedsMetrics() {
			a.show("Arithmetic", "It stops short of %d, because %s.", d.Wanted, cmp.Or(a.restraint(able), limit.Message))
		}
	case a.restraint(able) != "":
		a.is(Stabilizing, "holds %s at %s although its metrics ask for %d, because of its stabilization window", a.target, size, d.Wanted)
		a.showWindow(able.Reason == autoscaler.ScaleDownStabilized)
	case limit.Reason == autoscaler.TooManyReplicas && d.Wanted > d.Replicas:
		a.is(ScalingLimited, "holds %s at its maximum of %s, although its metrics ask for %d", a.target, size, d.Wanted)
		a.then("Raise spec.maxReplicas to let it grow.")
	case limit.Reason == autoscaler.ScaleUpLimit || limit.Reason == autoscaler.ScaleDownLimit:
		a.is(ScalingLimited, "holds %s at %s although its metrics ask for %d, because spec.behavior allows no more change in this period", a.target, size, d.Wanted)
	case d.Wanted < d.Replicas:
		a.is(Healthy, "keeps %s at its minimum of %s, since its metrics ask for only %d", a.target, size, d.Wanted)
	default:
		a.is(Healthy, "keeps %s at %s, which is what its metrics ask for", a.target, size)
	}
}

// restraint words what a window does to the decision. It is empty if the size would be the same without one.
func (a *autoscalerCase) restraint(able autoscaler.Finding) string {
	least := *cmp.Or(a.Spec.MinReplicas, new(int32(1)))
	stabilized := able.Reason == autoscaler.ScaleDownStabilized || able.Reason == autoscaler.ScaleUpStabilized
	if !stabilized || min(max(a.decision.Wanted, least), a.Spec.MaxReplicas) == a.decision.Replicas {
		return ""
	}
	return able.Message
}

// showWindow finds the last recommendation that stands in the way.
func (a *autoscalerCase) showWindow(goingDown bool) {
	up, down := a.Windows()
	window, word, field := up, "lowest", "scaleUp"
	if goingDown {
		window, word, field = down, "highest", "scaleDown"
	}
	a.show("Window", "It takes the %s size that was asked for in the last %s.", word, span(window))
	for _, past := range slices.Backward(a.decision.History.Recommendations) {
		if size := a.Scale.Spec.Replicas; goingDown && past.Replicas >= size || !goingDown && past.Replicas <= size {
			a.show("Window", "%d was asked for at %s.", past.Replicas, when(past.At, a.Now))
			a.then("If the load stays as it is, the size changes in the first period after %s.", when(past.At.Add(window).Round(time.Second), a.Now))
			break
		}
	}
	a.then("To wait less, lower spec.behavior.%s.stabilizationWindowSeconds.", field)
}
