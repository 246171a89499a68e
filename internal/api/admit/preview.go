package admit

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"
)

// Rules are the objects by which admission changes what a pod asks of a node.
type Rules struct {
	LimitRanges     []*corev1.LimitRange
	PriorityClasses []*schedulingv1.PriorityClass
	RuntimeClasses  []*nodev1.RuntimeClass
}

// Preview changes or refuses a new pod as the plugins for those objects would, with no server.
func (rules Rules) Preview(ctx context.Context, pod *corev1.Pod) error {
	// The factory is never started. It only holds the objects where the plugins look for them.
	factory := informers.NewSharedInformerFactory(nil, 0)
	if err := errors.Join(
		hold(factory.Core().V1().LimitRanges().Informer(), rules.LimitRanges),
		hold(factory.Scheduling().V1().PriorityClasses().Informer(), rules.PriorityClasses),
		hold(factory.Node().V1().RuntimeClasses().Informer(), rules.RuntimeClasses),
	); err != nil {
		return err
	}
	chain := admission.NewChainHandler(limitRanger(factory), priority(factory), defaultTolerations(), runtimeClass(factory))
	creation := admission.NewAttributesRecord(pod, nil, corev1.SchemeGroupVersion.WithKind("Pod"), pod.Namespace, pod.Name,
		corev1.SchemeGroupVersion.WithResource("pods"), "", admission.Create, nil, true, nil)
	if err := chain.Admit(ctx, creation, nil); err != nil {
		return err
	}
	return chain.Validate(ctx, creation, nil)
}

func hold[T any](informer cache.SharedInformer, objects []T) (err error) {
	for _, obj := range objects {
		err = errors.Join(err, informer.GetStore().Add(obj))
	}
	return err
}
