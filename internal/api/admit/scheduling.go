package admit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	nodelisters "k8s.io/client-go/listers/node/v1"
	schedulinglisters "k8s.io/client-go/listers/scheduling/v1"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/nodestatus"
)

// taintNewNodes keeps pods off a node until the node controller has seen that it is ready.
func taintNewNodes() plugin {
	return plugin{mutate: []handler{onCreate(func(node *corev1.Node) error {
		notReady := corev1.Taint{Key: corev1.TaintNodeNotReady, Effect: corev1.TaintEffectNoSchedule}
		if !nodestatus.Ready(node) && !slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.MatchTaint(&notReady) }) {
			node.Spec.Taints = append(node.Spec.Taints, notReady)
		}
		return nil
	})}}
}

// defaultTolerations lets a pod stay five minutes on a node that has failed.
func defaultTolerations() plugin {
	return plugin{mutate: []handler{onWrite(func(_ context.Context, _ request, pod *corev1.Pod) error {
		for _, key := range []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable} {
			if !slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool {
				return (t.Key == key || t.Key == "") && (t.Effect == corev1.TaintEffectNoExecute || t.Effect == "")
			}) {
				pod.Spec.Tolerations = append(pod.Spec.Tolerations, corev1.Toleration{
					Key: key, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(300)),
				})
			}
		}
		return nil
	})}}
}

type priorities struct {
	classes schedulinglisters.PriorityClassLister
}

// priority resolves a pod's priority class, and allows only one default class.
func priority(factory informers.SharedInformerFactory) plugin {
	p := priorities{factory.Scheduling().V1().PriorityClasses().Lister()}
	keep := func(pod, old *corev1.Pod) error {
		pod.Spec.Priority = cmp.Or(pod.Spec.Priority, old.Spec.Priority)
		pod.Spec.PreemptionPolicy = cmp.Or(pod.Spec.PreemptionPolicy, old.Spec.PreemptionPolicy)
		return nil
	}
	return plugin{mutate: []handler{onCreate(p.resolve), onUpdate(keep)}, validate: []handler{onWrite(p.checkDefault)}}
}

// defaultClass is the lowest of the default classes, or one with no name and priority 0.
func (p priorities) defaultClass() *schedulingv1.PriorityClass {
	classes, _ := p.classes.List(labels.Everything()) // a cache cannot fail
	classes = slices.DeleteFunc(classes, func(class *schedulingv1.PriorityClass) bool { return !class.GlobalDefault })
	if len(classes) == 0 {
		return &schedulingv1.PriorityClass{}
	}
	return slices.MinFunc(classes, func(a, b *schedulingv1.PriorityClass) int { return cmp.Compare(a.Value, b.Value) })
}

func (p priorities) resolve(pod *corev1.Pod) (err error) {
	spec, class := &pod.Spec, p.defaultClass()
	if spec.PriorityClassName != "" {
		if class, err = p.classes.Get(spec.PriorityClassName); err != nil {
			return fmt.Errorf("no PriorityClass with name %v was found", spec.PriorityClassName)
		}
	}
	const computed = "must not be provided in pod spec; priority admission controller computed %v from the given PriorityClass name"
	if spec.Priority != nil && *spec.Priority != class.Value {
		return fmt.Errorf("the integer value of priority (%d) "+computed, *spec.Priority, class.Value)
	}
	policy := ptr.Deref(class.PreemptionPolicy, corev1.PreemptLowerPriority)
	if spec.PreemptionPolicy != nil && *spec.PreemptionPolicy != policy {
		return fmt.Errorf("the string value of PreemptionPolicy (%s) "+computed, *spec.PreemptionPolicy, policy)
	}
	spec.PriorityClassName, spec.Priority, spec.PreemptionPolicy = class.Name, new(class.Value), &policy
	return nil
}

func (p priorities) checkDefault(_ context.Context, r request, class *schedulingv1.PriorityClass) error {
	if other := p.defaultClass().Name; class.GlobalDefault && other != "" && (other != class.Name || r.GetOldObject() == nil) {
		return fmt.Errorf("PriorityClass %v is already marked as default. Only one default can exist", other)
	}
	return nil
}

type runtimeClasses struct {
	lister nodelisters.RuntimeClassLister
}

// runtimeClass gives a pod its RuntimeClass's overhead and placement.
func runtimeClass(factory informers.SharedInformerFactory) plugin {
	c := runtimeClasses{factory.Node().V1().RuntimeClasses().Lister()}
	return plugin{mutate: []handler{onCreate(c.apply)}, validate: []handler{onCreate(c.checkOverhead)}}
}

func (c runtimeClasses) of(pod *corev1.Pod) (*nodev1.RuntimeClass, error) {
	if pod.Spec.RuntimeClassName == nil {
		return &nodev1.RuntimeClass{}, nil
	}
	class, err := c.lister.Get(*pod.Spec.RuntimeClassName)
	if err != nil {
		return nil, fmt.Errorf("pod rejected: RuntimeClass %q not found", *pod.Spec.RuntimeClassName)
	}
	return class.DeepCopy(), nil
}

func (c runtimeClasses) apply(pod *corev1.Pod) error {
	class, err := c.of(pod)
	if err != nil {
		return err
	}
	if class.Overhead != nil && len(pod.Spec.Overhead) == 0 {
		pod.Spec.Overhead = class.Overhead.PodFixed
	}
	if class.Scheduling == nil {
		return nil
	}
	for key, value := range class.Scheduling.NodeSelector {
		if own, ok := pod.Spec.NodeSelector[key]; ok && own != value {
			return fmt.Errorf("conflict: runtimeClass.scheduling.nodeSelector[%s] = %s; pod.spec.nodeSelector[%s] = %s", key, value, key, own)
		}
	}
	pod.Spec.NodeSelector = labels.Merge(pod.Spec.NodeSelector, class.Scheduling.NodeSelector)
	for _, toleration := range class.Scheduling.Tolerations {
		if !slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool { return t.MatchToleration(&toleration) }) {
			pod.Spec.Tolerations = append(pod.Spec.Tolerations, toleration)
		}
	}
	return nil
}

func (c runtimeClasses) checkOverhead(pod *corev1.Pod) error {
	class, err := c.of(pod)
	switch {
	case err != nil:
		return err
	case class.Overhead == nil && len(pod.Spec.Overhead) > 0:
		return errors.New("pod rejected: Pod Overhead set without corresponding RuntimeClass defined Overhead")
	case class.Overhead != nil && !equality.Semantic.DeepEqual(class.Overhead.PodFixed, pod.Spec.Overhead):
		return errors.New("pod rejected: Pod's Overhead doesn't match RuntimeClass's defined Overhead")
	}
	return nil
}
