package integration

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"

	"github.com/coracle/coracle/internal/explain"
	"github.com/coracle/coracle/internal/testenv"
	"github.com/coracle/coracle/internal/view"
)

// awaitCauses waits until the explanation of KIND/NAME has this chain of causes, and its text matches.
func (u *apiUser) awaitCauses(object, causes, pattern string) {
	u.t.Helper()
	kind, name, _ := strings.Cut(object, "/")
	cluster, want := must(view.Connect(u.t.Context(), u.cluster.Config))(u.t), regexp.MustCompile("(?s)"+pattern)
	testenv.Eventually(u.t, "why "+object+" gives "+causes, func() error {
		e, err := explain.Why(cluster.View(u.t.Context()), kind, u.namespace, name)
		if err != nil {
			return err
		}
		var chain []string
		for link := e; link != nil; link = link.Because {
			chain = append(chain, string(link.Cause))
		}
		var text strings.Builder
		if e.Print(&text); strings.Join(chain, " ") != causes || !want.MatchString(text.String()) {
			return fmt.Errorf("want /%s/, and got %v:\n%s", pattern, chain, &text)
		}
		u.t.Log(&text)
		return nil
	})
}

func withPodSpec(fields string) string { return "spec: {template: {spec: {" + fields + "}}}" }

const (
	fitsNowhere  = "nodeSelector: {rack: none}"
	neverReady   = `spec: {template: {metadata: {annotations: {simulated.coracle.dev/ready: "false"}}, spec: {containers: [{name: c, image: none, readinessProbe: {exec: {command: [x]}}}]}}}`
	hasNoAccount = "serviceAccountName: none"
)

func TestWhyFollowsAStuckDeployment(t *testing.T) {
	admin := newWorkloadAdmin(t)
	const web = "apps/v1 Deployment web"
	admin.create(web, workloadSpec("web", "replicas: 2,", "annotations: {simulated.coracle.dev/stop-delay: 1h},"))
	admin.awaitCauses("deploy/web", "Healthy", "2 of 2 pods available")
	must(admin.patch(web, "spec: {paused: true, template: {spec: {"+fitsNowhere+"}}}"))(t)
	admin.awaitCauses("deploy/web", "RolloutHeld", "rollout resume")
	must(admin.patch(web, "spec: {paused: false}"))(t)
	admin.awaitCauses("deploy/web", "RolloutWaiting PodsUnavailable Unschedulable", "maxSurge allows 3 in all, and maxUnavailable needs 2 available.*marked as failed at")
	must(admin.patch(web, "spec: {progressDeadlineSeconds: 1}"))(t)
	admin.awaitCauses("deploy/web", "RolloutFailed PodsUnavailable Unschedulable", "deadline of 1 seconds")
	must(admin.patch(web, "spec: {progressDeadlineSeconds: 600, template: {spec: {nodeSelector: null, "+hasNoAccount+"}}}"))(t)
	admin.awaitCauses("deploy/web", "RolloutWaiting PodsRefused", `serviceaccount "none" not found`)
	must(admin.patch(web, "spec: {strategy: {type: Recreate, rollingUpdate: null}}"))(t)
	admin.awaitCauses("deploy/web", "RolloutWaiting Terminating", "old pods to stop")
}

func TestWhyFollowsStuckSets(t *testing.T) {
	admin := newWorkloadAdmin(t)
	const db, daemon = "apps/v1 StatefulSet db", "apps/v1 DaemonSet daemon"
	admin.create(db, workloadSpec("db", "replicas: 2, updateStrategy: {rollingUpdate: {partition: 2}},", ""))
	admin.awaitCauses("sts/db", "Healthy", "2 of 2")
	must(admin.patch(db, withPodSpec(fitsNowhere)))(t)
	admin.awaitCauses("sts/db", "RolloutHeld", "partition")
	must(admin.patch(db, "spec: {updateStrategy: {rollingUpdate: {partition: 0}}}"))(t)
	admin.awaitCauses("sts/db", "RolloutWaiting Unschedulable", "waiting for db-1 to be available")
	must(admin.patch(db, withPodSpec("nodeSelector: null")))(t)
	admin.awaitCauses("sts/db", "RolloutWaiting Unschedulable", "delete pod db-1")

	admin.create(daemon, workloadSpec("daemon", "", ""))
	admin.awaitCauses("ds/daemon", "Healthy", "3 in all")
	must(admin.patch(daemon, neverReady))(t)
	admin.awaitCauses("ds/daemon", "RolloutWaiting NotReady", "updated 1 of its 3 pods")
	must(admin.patch(daemon, withPodSpec(hasNoAccount)))(t)
	admin.awaitCauses("ds/daemon", "PodsRefused", `serviceaccount "none" not found`)
	must(admin.patch(daemon, withPodSpec(fitsNowhere)))(t)
	admin.awaitCauses("ds/daemon", "NoNodeFits", "nodeSelector or affinity: node1, node2, node3")

	admin.create("v1 ReplicationController slow", "spec: {minReadySeconds: 3600, template: {metadata: {labels: {app: slow}}, spec: {"+oneContainer+"}}}")
	admin.awaitCauses("rc/slow", "PodsUnavailable", "minReadySeconds, which is 3600")
}

func TestWhyFollowsJobs(t *testing.T) {
	admin := newWorkloadAdmin(t)
	job := func(fields, annotations string) string {
		return fmt.Sprintf("spec: {%s template: {metadata: {annotations: {%s}}, spec: {restartPolicy: Never, %s}}}", fields, annotations, oneContainer)
	}
	const failing = `simulated.coracle.dev/exit-code: "3"`
	admin.create("batch/v1 Job flaky", job("suspend: true,", failing))
	admin.awaitCauses("job/flaky", "Suspended", "To resume it")
	must(admin.patch("batch/v1 Job flaky", "spec: {suspend: false}"))(t)
	admin.awaitCauses("job/flaky", "BackingOff Crashing", "The next pod starts at.*when 7 pods have failed.*code 3")
	admin.create("batch/v1 Job once", job("backoffLimit: 0, ttlSecondsAfterFinished: 3600,", failing))
	admin.awaitCauses("job/once", "JobFailed Crashing", "BackoffLimitExceeded.*deleted with its pods at")

	const cron, longAgo = "batch/v1 CronJob cron", `status: {lastScheduleTime: "2001-01-01T00:00:00Z"}`
	admin.create(cron, `spec: {schedule: "0 0 1 1 *", concurrencyPolicy: Forbid, jobTemplate: {`+job("", "simulated.coracle.dev/exit-after: never")+"}}")
	admin.awaitCauses("cronjob/cron", "Healthy", "The next run is due at")
	must(admin.patch(cron, longAgo, "status"))(t)
	admin.awaitCauses("cronjob/cron", "Healthy", "1 Job running")
	must(admin.patch(cron, `spec: {schedule: "* * * * *"}`))(t)
	must(admin.patch(cron, longAgo, "status"))(t)
	admin.awaitCauses("cronjob/cron", "RunSkipped Healthy", "concurrencyPolicy is Forbid")
	must(admin.patch(cron, `spec: {schedule: "0 0 30 2 *"}`))(t)
	admin.awaitCauses("cronjob/cron", "BadSchedule", "never runs")
}

func TestWhyFollowsADeploymentConfig(t *testing.T) {
	admin := newOpenShiftAdmin(t)
	const web = "apps.openshift.io/v1 DeploymentConfig web"
	admin.create(web, deploymentConfigSpec(""))
	admin.awaitCauses("dc/web", "Healthy", "version 1")
	must(admin.patch(web, withPodSpec(fitsNowhere)))(t)
	admin.awaitCauses("dc/web", "RolloutWaiting PodsUnavailable Unschedulable", "given up at")
	must(admin.patch(web, "spec: {strategy: {rollingParams: {timeoutSeconds: 1}}}"))(t)
	admin.awaitCauses("dc/web", "RolloutFailed", "took longer than 1 seconds.*rollout retry")
	admin.await("v1 ReplicationController web-1", "{.status.availableReplicas}", "2")
}

func TestWhyNamesWhatHoldsANamespace(t *testing.T) {
	admin := newAdmin(t)
	object := "ns/" + admin.namespace
	admin.create("v1 ConfigMap held", "metadata: {"+keepPods+"}")
	const service = "apiregistration.k8s.io/v1 APIService v1.silent.example.com"
	admin.create(service, "spec: {group: silent.example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1, service: {namespace: default, name: none}}")
	admin.await(service, "{.status.conditions[0].status}", "False")
	testenv.Eventually(t, "discovery, which the namespace controller goes by, knows of it", func() error {
		_, _, failed, err := must(discovery.NewDiscoveryClientForConfig(admin.cluster.Config))(t).GroupsAndMaybeResources()
		if err == nil && failed[schema.GroupVersion{Group: "silent.example.com", Version: "v1"}] == nil {
			return fmt.Errorf("only these fail: %v", failed)
		}
		return err
	})
	admin.awaitCauses(object, "Healthy", "is active")
	check(t, admin.delete("v1 Namespace "+admin.namespace))
	admin.awaitCauses(object, "ContentRemains Finalizers", "configmaps/held has not.*example.com/keep")
	must(admin.patch("v1 ConfigMap held", unheld))(t)
	admin.awaitCauses(object, "APIUnavailable", "kubectl delete apiservice v1.silent.example.com")
	check(t, admin.delete(service))
	admin.awaitGone("v1 Namespace " + admin.namespace)
}

// onlyPod waits until one Ready pod, and no other, has the label app=APP.
func (u *apiUser) onlyPod(app string) (pod corev1.Pod) {
	u.t.Helper()
	testenv.Eventually(u.t, app+" has one pod", func() error {
		pods := u.pods("app=" + app)
		if len(pods) != 1 || !strings.HasSuffix(readyVersion(&pods[0]), "true") || pods[0].DeletionTimestamp != nil {
			return fmt.Errorf("it has %d", len(pods))
		}
		pod = pods[0]
		return nil
	})
	return pod
}

func TestWhyTellsWhoRemovedAPod(t *testing.T) {
	admin := newWorkloadAdmin(t)
	const web = "apps/v1 Deployment web"
	admin.create(web, workloadSpec("web", "", ""))

	pod := admin.onlyPod("web")
	check(t, admin.as("alice", "system:masters").delete("v1 Pod "+pod.Name))
	next := admin.onlyPod("web")
	admin.awaitCauses("pod/"+pod.Name, "DeletedByUser", "the user alice deleted it.*then made "+next.Name+".*is Ready")

	must(admin.patch("v1 Node "+next.Spec.NodeName, "spec: {unschedulable: true}"))(t)
	admin.await("v1 Node "+next.Spec.NodeName, "{.spec.taints[*].key}", corev1.TaintNodeUnschedulable)
	check(t, admin.CoreV1().Pods(admin.namespace).EvictV1(t.Context(), &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: next.Name}}))
	admin.awaitCauses("pod/"+next.Name, "Drained", "evicted it while "+next.Spec.NodeName+" was cordoned")

	tainted := admin.onlyPod("web")
	must(admin.patch("v1 Node "+tainted.Spec.NodeName, "spec: {taints: [{key: away, effect: NoExecute}]}"))(t)
	admin.awaitCauses("pod/"+tainted.Name, "Tainted", "away:NoExecute, which the pod did not tolerate")

	pod = admin.onlyPod("web")
	must(admin.patch(web, newTemplate))(t)
	admin.awaitCauses("pod/"+pod.Name, "RolledOver", `Deployment web is rolled out.*revision 2 \(current\)`)

	pod = admin.onlyPod("web")
	must(admin.patch("v1 Pod "+pod.Name, `metadata: {annotations: {controller.kubernetes.io/pod-deletion-cost: "-5"}}`))(t)
	must(admin.patch(web, "spec: {replicas: 2}"))(t)
	admin.await(web, "{.status.availableReplicas}", "2")
	must(admin.patch(web, "spec: {replicas: 1}"))(t)
	admin.awaitCauses("pod/"+pod.Name, "ScaledDown", "pod-deletion-cost annotation was lower.*None is due")

	last := admin.onlyPod("web")
	check(t, admin.delete(web))
	admin.awaitCauses("pod/"+last.Name, "OwnerDeleted", "the garbage collector deleted it")

	// A restart loses the journal, which leaves what any cluster has.
	admin.awaitEventText(tainted.Name, "Marking for deletion")
	admin.awaitEventText(ownerName(&pod), "Deleted pod: "+pod.Name)
	admin.cluster.restart(t)
	admin.awaitCauses("pod/"+tainted.Name, "Tainted", "this comes from events")
	admin.awaitCauses("pod/"+pod.Name, "Dismissed", "ReplicaSet "+ownerName(&pod)+" deleted it")
}

func TestWhyTellsOfPreemptionAndPressure(t *testing.T) {
	admin := newWorkloadAdmin(t)
	const onePort = "nodeSelector: {kubernetes.io/hostname: node1}, containers: [{name: c, image: none, ports: [{containerPort: 80, hostPort: 80}]}]"
	admin.create("v1 Pod low", "metadata: {labels: {app: low}}, spec: {"+onePort+"}")
	admin.onlyPod("low")
	admin.create("scheduling.k8s.io/v1 PriorityClass high", "value: 10")
	admin.create("v1 Pod high", "spec: {priorityClassName: high, "+onePort+"}")
	admin.awaitCauses("pod/low", "Preempted", "for pod "+admin.namespace+"/high.*nothing makes another")

	// Simulated nodes feel no pressure, so the test reports the eviction for a node with no agent.
	admin.create("v1 Node bare", "")
	admin.create("v1 Pod greedy", "spec: {nodeName: bare, "+oneContainer+"}")
	must(admin.patch("v1 Pod greedy", `status: {phase: Failed, reason: Evicted, message: "The node was low on resource: memory."}`, "status"))(t)
	check(t, admin.delete("v1 Pod greedy"))
	admin.awaitCauses("pod/greedy", "Pressure", "low on resource: memory.*deleted it afterwards")
}
