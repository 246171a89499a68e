package controlplane

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/coracle/coracle/internal/controller"
	"github.com/coracle/coracle/internal/journal"
)

// newJournal makes a journal that follows the pods, hears who deletes them, and is served by the API server.
func newJournal(env controller.Env) (*journal.Journal, error) {
	j := journal.New()
	env.Routes.Handle("GET "+journal.Path, j)
	env.OnPodDeletion(func(d controller.PodDeletion) {
		if d.User == user.APIServerUser {
			j.Requested(d.Pod, journal.Request{})
		} else {
			j.Requested(d.Pod, journal.Request{User: d.User, Client: d.UserAgent, Eviction: d.Eviction})
		}
	})
	core := env.Informers.Core().V1()
	nodes := core.Nodes().Lister()
	node := func(name string) *corev1.Node {
		found, _ := nodes.Get(name) // nil for a node that is gone
		return found
	}
	if _, err := core.Pods().Informer().AddEventHandler(controller.Changes(func(old, cur *corev1.Pod) { j.Observe(old, cur, node) })); err != nil {
		return nil, fmt.Errorf("start the journal: %w", err)
	}
	return j, nil
}
