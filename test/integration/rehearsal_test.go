package integration

import (
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/kubectl/pkg/drain"

	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/rehearse"
	"github.com/coracle/coracle/internal/testenv"
	"github.com/coracle/coracle/internal/view"
)

var (
	rehearsals          = flag.Int("rehearsals", 6, "how many random drains are rehearsed and then done")
	firstRehearsal      = flag.Int("rehearsal-seed", 0, "the seed of the first of them")
	rehearsalKubeconfig = flag.String("rehearsal-kubeconfig", "", "a throwaway cluster to do them on, whose untainted nodes are drained (default: simulated nodes)")
	rehearsalImage      = flag.String("rehearsal-image", "nginx:alpine", "an image that runs on that cluster until it is stopped")
)

// drainLab is a cluster whose workers may be drained.
type drainLab struct {
	t       *testing.T
	cluster *view.Cluster
	client  kubernetes.Interface
	// namespace also names a priority class.
	namespace string
	workers   []corev1.Node
}

func TestRehearsalsForetellRealDrains(t *testing.T) {
	t.Parallel()
	lab := openDrainLab(t)
	verdicts := map[rehearse.Verdict]int{}
	for seed := *firstRehearsal; seed < *firstRehearsal+*rehearsals; seed++ {
		s := &drainScenario{drainLab: lab, Rand: rand.New(rand.NewPCG(uint64(seed), 1))}
		for i := range 2 + s.IntN(len(lab.workers)) {
			s.addWorkload(fmt.Sprintf("s%d-%c", seed, 'a'+i))
		}
		before := lab.settle(func([]*corev1.Pod) {})
		var nodes []string
		for _, i := range s.Perm(len(lab.workers))[:1+s.IntN(len(lab.workers)/2)] {
			nodes = append(nodes, lab.workers[i].Name)
		}
		options := rehearse.DrainOptions{IgnoreDaemonSets: !s.oneIn(6), Force: s.oneIn(2), DeleteEmptyDirData: s.oneIn(2), DisableEviction: s.oneIn(10)}
		result := must(rehearse.Drain(lab.cluster.View(t.Context()), nodes, options))(t)
		harm := s.reallyDrain(nodes, options, before)
		verdicts[result.Verdict]++
		if result.Verdict != rehearse.Unknown && (result.Verdict == rehearse.Harm) != (len(harm) > 0) {
			var report strings.Builder
			result.Print(&report)
			t.Errorf("seed %d, %+v: the drain's harm was %q, and the rehearsal said:\n%s", seed, options, harm, &report)
		}
		lab.reset(nodes)
	}
	if t.Log(verdicts); *rehearsals >= 6 && verdicts[rehearse.Unknown] > *rehearsals/2 {
		t.Error("most rehearsals could not tell")
	}
}

func openDrainLab(t *testing.T) *drainLab {
	var config *rest.Config
	if *rehearsalKubeconfig != "" {
		config = must(clientcmd.BuildConfigFromFlags("", *rehearsalKubeconfig))(t)
	} else {
		c := startCluster(t, func(s *spec.Cluster) { s.TimeScale = noTimers })
		c.simulateNumbered(t, 4)
		config = c.Config
		testenv.Eventually(t, "the nodes are untainted", func() error {
			if nodes := untaintedNodes(t, c); len(nodes) < 4 {
				return fmt.Errorf("%d are", len(nodes))
			}
			return nil
		})
	}
	lab := &drainLab{t: t, cluster: must(view.Connect(t.Context(), config))(t), namespace: "rehearsals"}
	lab.client, lab.workers = lab.cluster.Client, untaintedNodes(t, lab.cluster.Client)
	meta := metav1.ObjectMeta{Name: lab.namespace}
	must(lab.client.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: meta}, metav1.CreateOptions{}))(t)
	must(lab.client.SchedulingV1().PriorityClasses().Create(t.Context(), &schedulingv1.PriorityClass{ObjectMeta: meta, Value: 100}, metav1.CreateOptions{}))(t)
	(&cluster{Interface: lab.client}).awaitAccount(t, lab.namespace)
	return lab
}

func untaintedNodes(t *testing.T, client kubernetes.Interface) []corev1.Node {
	nodes := must(client.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{}))(t).Items
	return slices.DeleteFunc(nodes, func(node corev1.Node) bool { return len(node.Spec.Taints) > 0 })
}

func (lab *drainLab) cordon(nodes []string, cordoned bool) {
	for _, node := range nodes {
		must(lab.client.CoreV1().Nodes().Patch(lab.t.Context(), node, types.MergePatchType, fmt.Appendf(nil, `{"spec": {"unschedulable": %t}}`, cordoned), metav1.PatchOptions{}))(lab.t)
	}
	want := len(lab.workers)
	if cordoned {
		want -= len(nodes)
	}
	testenv.Eventually(lab.t, "the taints follow the cordons", func() error {
		if have := len(untaintedNodes(lab.t, lab.client)); have != want {
			return fmt.Errorf("%d nodes are untainted", have)
		}
		return nil
	})
}

// reallyDrain takes kubectl's choice of pods and evicts as it does, but gives up
// when the cluster is at rest and not after a timeout. It returns the harm done.
func (s *drainScenario) reallyDrain(nodes []string, options rehearse.DrainOptions, before []*corev1.Pod) (harm []string) {
	helper := drain.Helper{
		Ctx: s.t.Context(), Client: s.client, Out: io.Discard, ErrOut: io.Discard, GracePeriodSeconds: -1,
		Force: options.Force, IgnoreAllDaemonSets: options.IgnoreDaemonSets, DeleteEmptyDirData: options.DeleteEmptyDirData,
	}
	lookForOutages := func(pods []*corev1.Pod) {
		for _, app := range s.served {
			if readyAmong(podsOfApp(before, app)) > 0 && readyAmong(podsOfApp(pods, app)) == 0 {
				harm = append(harm, "outage of "+app)
			}
		}
	}
	s.cordon(nodes, true)
	after := s.settle(lookForOutages)
	for _, node := range nodes {
		list, refusals := helper.GetPodsForDeletion(node)
		if len(refusals) > 0 {
			harm = append(harm, fmt.Sprint(refusals))
			continue
		}
		for left, tried := list.Pods(), -1; len(left) > 0; after = s.settle(lookForOutages) {
			if tried == len(left) {
				harm = append(harm, "blocked by "+left[0].Name)
				break
			}
			tried, left = len(left), s.evictAtOnce(&helper, left, options.DisableEviction)
		}
	}
	return append(harm, lossesBetween(before, after)...)
}

func (s *drainScenario) evictAtOnce(helper *drain.Helper, pods []corev1.Pod, ignoreBudgets bool) (refused []corev1.Pod) {
	errs := make([]error, len(pods))
	var all sync.WaitGroup
	for i, pod := range pods {
		all.Go(func() {
			if ignoreBudgets {
				errs[i] = helper.DeletePod(pod)
			} else {
				errs[i] = helper.EvictPod(pod, policyv1.SchemeGroupVersion)
			}
		})
	}
	all.Wait()
	for i, err := range errs {
		if apierrors.IsTooManyRequests(err) || apierrors.IsInternalError(err) {
			refused = append(refused, pods[i])
		} else if !apierrors.IsNotFound(err) {
			check(s.t, err)
		}
	}
	return refused
}

func lossesBetween(before, after []*corev1.Pod) (harm []string) {
	among := func(pods []*corev1.Pod, pod *corev1.Pod) bool {
		return slices.ContainsFunc(pods, func(other *corev1.Pod) bool { return other.UID == pod.UID })
	}
	for _, pod := range before {
		if !among(after, pod) && slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.EmptyDir != nil }) {
			harm = append(harm, "data of "+pod.Name)
		}
		if app := pod.Labels["app"]; len(podsOfApp(after, app)) < len(podsOfApp(before, app)) {
			harm = append(harm, "a pod of "+app+" is gone")
		}
	}
	for _, pod := range after {
		if pod.Spec.NodeName == "" && !among(before, pod) {
			harm = append(harm, pod.Name+" has no node")
		}
	}
	return harm
}

func (lab *drainLab) reset(cordoned []string) {
	t, ctx, gone, all := lab.t, lab.t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}
	apps, core := lab.client.AppsV1(), lab.client.CoreV1()
	check(t, apps.Deployments(lab.namespace).DeleteCollection(ctx, gone, all))
	check(t, apps.StatefulSets(lab.namespace).DeleteCollection(ctx, gone, all))
	check(t, apps.DaemonSets(lab.namespace).DeleteCollection(ctx, gone, all))
	check(t, lab.client.PolicyV1().PodDisruptionBudgets(lab.namespace).DeleteCollection(ctx, gone, all))
	for _, service := range must(core.Services(lab.namespace).List(ctx, all))(t).Items {
		check(t, core.Services(lab.namespace).Delete(ctx, service.Name, gone))
	}
	testenv.Eventually(t, "the pods are gone", func() error {
		sets := len(must(apps.ReplicaSets(lab.namespace).List(ctx, all))(t).Items)
		pods := must(core.Pods(lab.namespace).List(ctx, all))(t).Items
		for _, pod := range pods {
			if len(pod.OwnerReferences) == 0 && pod.DeletionTimestamp == nil {
				check(t, core.Pods(lab.namespace).Delete(ctx, pod.Name, gone))
			}
		}
		if sets+len(pods) > 0 {
			return fmt.Errorf("%d are left", len(pods))
		}
		return nil
	})
	lab.cordon(cordoned, false)
}
