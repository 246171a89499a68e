package integration

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/internal/testenv"
)

func (s stage) awaitBudget(name, want string) {
	s.t.Helper()
	s.await("poddisruptionbudgets/"+name,
		"{.status.currentHealthy}/{.status.desiredHealthy}/{.status.expectedPods} allows {.status.disruptionsAllowed} {.status.conditions[0].reason} {.status.conditions[0].message}", "^"+want)
}

func TestABudgetFollowsItsPodsThroughConcurrentEvictions(t *testing.T) {
	s := newStage(t, noTimers)
	s.node("a")
	s.put("deployments/web", "spec: {replicas: 10, selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {containers: [{name: c, image: i}]}}}")
	s.await("pods", "{.items[*].metadata.name}", `^(\S+ ){9}\S+$`)
	pods := strings.Fields(s.read("pods", "{.items[*].metadata.name}"))
	s.put("poddisruptionbudgets/web", "spec: {selector: {matchLabels: {app: web}}, maxUnavailable: 25%%}")
	s.awaitBudget("web", "0/7/10 allows 0 InsufficientPods")
	for _, pod := range pods {
		s.run(pod)
	}
	s.awaitBudget("web", "10/7/10 allows 3 SufficientPods")

	var evicted atomic.Int32
	var all sync.WaitGroup
	for _, pod := range pods {
		all.Go(func() {
			switch err := s.PolicyV1().Evictions("default").Evict(t.Context(), &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: pod}}); {
			case err == nil:
				evicted.Add(1)
			case !apierrors.IsTooManyRequests(err):
				t.Errorf("evict %s: %v", pod, err)
			}
		})
	}
	all.Wait()
	if evicted.Load() != 3 {
		t.Errorf("%d pods were evicted", evicted.Load())
	}
	s.awaitBudget("web", "7/7/10 allows 0 InsufficientPods")
	s.await("poddisruptionbudgets/web", "{.status.disruptedPods}", "^$")

	s.patch("poddisruptionbudgets/web", "spec: {selector: {matchLabels: {app: other}}}")
	s.awaitBudget("web", "0/0/0 allows 0")
	s.awaitEvent("web", "NoPods: No matching pods found")
	s.pod("db", "0", "")
	s.run("db")
	s.patch("pods/db", "metadata: {labels: {app: other}}")
	s.awaitBudget("web", "1/0/0 allows 0")
	s.awaitEvent("web", "UnmanagedPods")
}

func TestABudgetAsksAnyControllerForItsScale(t *testing.T) {
	s := newStage(t, noTimers)
	s.put("customresourcedefinitions/herds.example.com", `spec: {group: example.com, scope: Namespaced, names: {plural: herds, kind: Herd}, versions: [{name: v1, served: true, storage: true,
		schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}},
		subresources: {scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.replicas}}}]}`)
	testenv.Eventually(t, "the kind is served", func() error {
		if _, err := s.Discovery().ServerResourcesForGroupVersion("example.com/v1"); err != nil {
			return err
		}
		return s.tryPut("herds/owner", "spec: {replicas: 4}")
	})
	s.put("daemonsets/owner", "spec: {selector: {matchLabels: {app: none}}, template: {metadata: {labels: {app: none}}, spec: {containers: [{name: c, image: i}]}}}")
	s.put("pods/sheep", "metadata: {labels: {app: sheep}, ownerReferences: [{apiVersion: example.com/v1, kind: Herd, name: owner, uid: %s, controller: true}]}, spec: {containers: [{name: c, image: i}]}",
		s.read("herds/owner", "{.metadata.uid}"))
	s.node("a")
	for app, want := range map[string]string{"sheep": "0/3/4 allows 0 InsufficientPods", "none": "0/0/0 allows 0 SyncFailed daemonsets.apps does not implement the scale subresource"} {
		s.await("pods", "{.items[*].metadata.labels.app}", app)
		s.put(fmt.Sprint("poddisruptionbudgets/", app), "spec: {selector: {matchLabels: {app: %s}}, maxUnavailable: 1}", app)
		s.awaitBudget(app, want)
	}
}

func TestADisruptionThatNeverHappenedIsCleared(t *testing.T) {
	s := newStage(t, noTimers)
	s.pod("spared", "0", "nodeName: a")
	s.patch("pods/spared/status", "status: {conditions: [{type: DisruptionTarget, status: 'True', lastTransitionTime: '2020-01-01T00:00:00Z'}]}")
	s.await("pods/spared", "{.status.conditions[0].status}", "^False$")
}
