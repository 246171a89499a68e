package agent

import (
	"fmt"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/coracle/coracle/internal/controller"
)

// Feed passes each pod and node of two informers to the agent that find returns for
// its node's name, if any. The informers may cover one node or a whole cluster.
// The channels are closed when the agents have seen the first lists.
func Feed(pods, nodes cache.SharedInformer, find func(node string) *Agent) ([]<-chan struct{}, error) {
	podsFed, err := follow(pods, func(pod *v1.Pod) *Agent { return find(pod.Spec.NodeName) }, (*Agent).setPod, (*Agent).removePod)
	if err != nil {
		return nil, fmt.Errorf("watch pods: %w", err)
	}
	nodesFed, err := follow(nodes, func(node *v1.Node) *Agent { return find(node.Name) }, (*Agent).setNode,
		func(a *Agent, node *v1.Node) { a.reporter.Forget(node) })
	if err != nil {
		return nil, fmt.Errorf("watch nodes: %w", err)
	}
	return []<-chan struct{}{podsFed, nodesFed}, nil
}

func follow[T interface {
	comparable
	metav1.Object
}](informer cache.SharedInformer, find func(T) *Agent, set, remove func(*Agent, T)) (<-chan struct{}, error) {
	pass := func(to func(*Agent, T), object T) {
		if a := find(object); a != nil {
			to(a, object)
		}
	}
	var none T
	registration, err := informer.AddEventHandler(controller.Changes(func(old, cur T) {
		// After a broken watch, a replacement of the same name looks like a change.
		if old != none && (cur == none || old.GetUID() != cur.GetUID()) {
			pass(remove, old)
		}
		if cur != none {
			pass(set, cur)
		}
	}))
	if err != nil {
		return nil, err
	}
	return registration.HasSyncedChecker().Done(), nil
}
