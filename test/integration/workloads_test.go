package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/podstatus"
	"github.com/coracle/coracle/internal/testenv"
)

// newWorkloadAdmin is the administrator of three simulated nodes.
func newWorkloadAdmin(t *testing.T) *apiUser {
	t.Parallel()
	c := startCluster(t)
	c.simulateNumbered(t, 3)
	return (&apiUser{t: t, cluster: c, namespace: c.namespace(t)}).with(c.Config)
}

// workloadSpec is a spec whose pods are labelled app=APP, with more fields for it and for their metadata.
func workloadSpec(app, fields, podMetadata string) string {
	return fmt.Sprintf("spec: {%s selector: {matchLabels: {app: %s}}, template: {metadata: {%s labels: {app: %[2]s}}, spec: {%[4]s}}}", fields, app, podMetadata, oneContainer)
}

const (
	// keepPods stops a deleted pod from vanishing, so that a test can count every one that was ever made.
	keepPods    = "finalizers: [example.com/keep],"
	newTemplate = "spec: {template: {metadata: {annotations: {version: two}}}}"
)

func (u *apiUser) pods(selector string) []corev1.Pod {
	u.t.Helper()
	return must(u.CoreV1().Pods(u.namespace).List(u.t.Context(), metav1.ListOptions{LabelSelector: selector}))(u.t).Items
}

// awaitPods waits until the pods that are not being deleted, each put in a word and sorted, are these.
func (u *apiUser) awaitPods(selector string, word func(*corev1.Pod) string, want string) {
	u.t.Helper()
	testenv.Eventually(u.t, "the pods are "+want, func() error {
		var words []string
		for _, pod := range u.pods(selector) {
			if pod.DeletionTimestamp == nil {
				words = append(words, word(&pod))
			}
		}
		if slices.Sort(words); strings.Join(words, " ") != want {
			return fmt.Errorf("they are %q", words)
		}
		return nil
	})
}

func ownerName(pod *corev1.Pod) string {
	if ref := metav1.GetControllerOf(pod); ref != nil {
		return ref.Name
	}
	return "orphan"
}

func readyVersion(pod *corev1.Pod) string {
	return fmt.Sprint(pod.Annotations["version"], ":", podstatus.Ready(pod))
}

func (u *apiUser) awaitEventText(object, want string) {
	u.t.Helper()
	testenv.Eventually(u.t, object+" has the event "+want, func() error {
		events, err := u.CoreV1().Events(u.namespace).List(u.t.Context(), metav1.ListOptions{FieldSelector: "involvedObject.name=" + object})
		if err == nil && !slices.ContainsFunc(events.Items, func(e corev1.Event) bool { return strings.Contains(e.Reason+": "+e.Message, want) }) {
			return fmt.Errorf("it has %v", events.Items)
		}
		return err
	})
}

func TestRestartsInMidRolloutMakeNoExtraPod(t *testing.T) {
	admin := newWorkloadAdmin(t)
	const web, batch, daemon = "apps/v1 Deployment web", "batch/v1 Job batch", "apps/v1 DaemonSet daemon"
	const slow = "annotations: {simulated.coracle.dev/ready: 100ms},"
	admin.create(web, workloadSpec("web", "replicas: 12, strategy: {rollingUpdate: {maxSurge: 2, maxUnavailable: 0}},", keepPods+slow))
	admin.create(daemon, workloadSpec("daemon", "", keepPods+slow))
	admin.await(web, "{.status.availableReplicas}", "12")
	admin.await(daemon, "{.status.numberAvailable}", "3")
	must(admin.patch(web, newTemplate))(t)
	must(admin.patch(daemon, newTemplate))(t)
	admin.create(batch, `spec: {completions: 20, parallelism: 3, template: {
		metadata: {labels: {app: batch}, annotations: {simulated.coracle.dev/exit-after: 100ms}}, spec: {restartPolicy: Never, `+oneContainer+"}}}")
	for _, reached := range []int{13, 17, 21} {
		testenv.Eventually(t, "the rollout moves on", func() error {
			if made := len(admin.pods("app=web")); made < reached {
				return fmt.Errorf("it has made %d pods", made)
			}
			return nil
		})
		admin.cluster.restart(t)
	}
	admin.await(web, "{.status.replicas} {.status.updatedReplicas} {.status.availableReplicas}", "12 12 12")
	admin.awaitPods("app=daemon", readyVersion, "two:true two:true two:true")
	admin.await(batch, "{.status.conditions[*].type} {.status.succeeded} {.status.failed}", "SuccessCriteriaMet Complete 20 ")
	for app, want := range map[string]int{"web": 24, "daemon": 6, "batch": 20} {
		if made := len(admin.pods("app=" + app)); made != want {
			t.Errorf("%s made %d pods, want %d", app, made, want)
		}
	}
}

func TestOverlappingSelectorsShareNoPod(t *testing.T) {
	admin := newWorkloadAdmin(t)
	admin.create("v1 Pod stray", "metadata: {"+keepPods+" labels: {app: web}}, spec: {"+oneContainer+"}")
	// Once it runs, the scheduler has seen it, and the controllers share that cache. A set that has not may make one too many, as upstream's does.
	admin.await("v1 Pod stray", "{.status.phase}", "Running")
	admin.create("apps/v1 ReplicaSet a", workloadSpec("web", "replicas: 2,", keepPods))
	admin.awaitPods("app=web", ownerName, "a a")
	admin.await("v1 Pod stray", "{.metadata.ownerReferences[*].name}", "a")
	admin.create("apps/v1 ReplicaSet b", workloadSpec("web", "replicas: 3,", keepPods))
	admin.create("v1 ReplicationController c", "spec: {template: {metadata: {"+keepPods+" labels: {app: web}}, spec: {"+oneContainer+"}}}")
	admin.awaitPods("app=web", ownerName, "a a b b b c")

	must(admin.patch("v1 Pod stray", "metadata: {labels: {app: quarantined}}"))(t)
	admin.awaitPods("", ownerName, "a a b b b c orphan")
	admin.await("v1 ReplicationController c", "{.status.readyReplicas}", "1")
	if made := len(admin.pods("")); made != 7 {
		t.Errorf("%d pods were made, want 7", made)
	}
}

func TestRefusedPodsShowInConditionsAndEvents(t *testing.T) {
	admin := newWorkloadAdmin(t)
	const web, failure = "apps/v1 Deployment web", `{.status.conditions[?(@.type=="ReplicaFailure")].reason}`
	admin.create("v1 ResourceQuota few", "spec: {hard: {pods: 2}}")
	admin.await("v1 ResourceQuota few", "{.status.used.pods}", "0")
	admin.enforce("v1 ResourceQuota few")
	admin.create(web, workloadSpec("web", "replicas: 5, progressDeadlineSeconds: 1,", ""))
	admin.await(web, failure+` {.status.replicas} {.status.conditions[?(@.type=="Progressing")].reason}`, "FailedCreate 2 ProgressDeadlineExceeded")
	admin.awaitEventText(ownerName(&admin.pods("")[0]), "exceeded quota: few")

	check(t, admin.delete("v1 ResourceQuota few"))
	admin.await(web, failure+"{.status.availableReplicas} {.metadata.generation}", "5 1")
}

func TestTakenReplicaSetNameRaisesTheCollisionCount(t *testing.T) {
	admin := newWorkloadAdmin(t)
	const web = "apps/v1 Deployment web"
	admin.create(web, workloadSpec("web", "", ""))
	admin.await(web, "{.status.replicas}", "1")
	must(admin.patch("apps/v1 ReplicaSet "+ownerName(&admin.pods("")[0]), "spec: {template: {metadata: {annotations: {version: edited}}}}"))(t)
	admin.await(web, "{.status.collisionCount} {.status.replicas} {.status.updatedReplicas} {.status.availableReplicas}", "1 1 1 1")
}

func TestStatefulSetKeepsItsPartitionAndFollowsItsRetentionPolicy(t *testing.T) {
	admin := newWorkloadAdmin(t)
	const db, claim = "apps/v1 StatefulSet db", "v1 PersistentVolumeClaim data-db-"
	admin.create(db, workloadSpec("db", `replicas: 3, podManagementPolicy: Parallel, updateStrategy: {rollingUpdate: {partition: 2}},
		persistentVolumeClaimRetentionPolicy: {whenScaled: Delete, whenDeleted: Retain},
		volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}],`, ""))
	version := func(pod *corev1.Pod) string { return pod.Name + "=" + readyVersion(pod) }
	admin.awaitPods("", version, "db-0=:true db-1=:true db-2=:true")
	must(admin.patch(db, newTemplate))(t)
	admin.awaitPods("", version, "db-0=:true db-1=:true db-2=two:true")
	check(t, admin.delete("v1 Pod db-0"))
	admin.awaitPods("", version, "db-0=:true db-1=:true db-2=two:true")

	must(admin.patch(db, "spec: {replicas: 2}"))(t)
	admin.awaitGone(claim + "2")
	check(t, admin.delete(db))
	admin.awaitGone("v1 Pod db-0")
	admin.awaitGone("v1 Pod db-1")
	for _, ordinal := range []string{"0", "1"} {
		admin.want(must(admin.get(claim+ordinal))(t), "{.metadata.deletionTimestamp}{.metadata.ownerReferences}", "")
	}
}

func TestDaemonSetFollowsNodes(t *testing.T) {
	admin := newWorkloadAdmin(t)
	const daemon = "apps/v1 DaemonSet daemon"
	admin.create(daemon, workloadSpec("daemon", "", ""))
	admin.await(daemon, "{.status.numberReady}", "3")
	node := "v1 Node " + admin.pods("")[0].Spec.NodeName
	must(admin.patch(node, "spec: {taints: [{key: away, effect: NoSchedule}]}"))(t)
	admin.await(daemon, "{.status.desiredNumberScheduled} {.status.numberMisscheduled}", "2 1")
	must(admin.patch(node, "spec: {taints: [{key: away, effect: NoExecute}]}"))(t)
	admin.await(daemon, "{.status.desiredNumberScheduled} {.status.numberMisscheduled}", "2 0")
	must(admin.patch(node, "spec: {unschedulable: true, taints: []}"))(t)
	admin.await(daemon, "{.status.numberReady}", "3")
}

func TestJobsLeaveNoPodBehind(t *testing.T) {
	admin := newWorkloadAdmin(t)
	job := func(fields, exitAfter string) string {
		return fmt.Sprintf("spec: {%s template: {metadata: {annotations: {simulated.coracle.dev/exit-after: %s}}, spec: {restartPolicy: Never, %s}}}", fields, exitAfter, oneContainer)
	}
	admin.create("batch/v1 Job brief", job("ttlSecondsAfterFinished: 0,", "1ms"))
	admin.awaitEventText("brief", "Completed: Job completed")
	admin.awaitGone("batch/v1 Job brief")

	// Through the API, a Job's deletion orphans its pods. They must not keep its finalizer.
	admin.create("batch/v1 Job endless", job("", "never"))
	admin.await("batch/v1 Job endless", "{.status.ready}", "1")
	check(t, admin.delete("batch/v1 Job endless"))
	admin.awaitPods("", func(pod *corev1.Pod) string { return fmt.Sprint(ownerName(pod), pod.Finalizers) }, "orphan[]")
}

func TestCronJobStartsOnlyTheLatestMissedRun(t *testing.T) {
	admin := newWorkloadAdmin(t)
	const cron = "batch/v1 CronJob yearly"
	admin.create(cron, `spec: {schedule: "@yearly", jobTemplate: {spec: {template: {
		metadata: {annotations: {simulated.coracle.dev/exit-after: 1ms}}, spec: {restartPolicy: Never, `+oneContainer+"}}}}}")
	must(admin.patch(cron, `status: {lastScheduleTime: "2001-01-01T00:00:00Z"}`, "status"))(t)
	admin.awaitEventText("yearly", "SawCompletedJob: Saw completed job: yearly-")
	admin.await(cron, "{.status.active}", "")
	if jobs := must(admin.BatchV1().Jobs(admin.namespace).List(t.Context(), metav1.ListOptions{}))(t).Items; len(jobs) != 1 {
		t.Errorf("%d Jobs ran, want 1", len(jobs))
	}
}

func TestStrandedPodsAreCollected(t *testing.T) {
	t.Parallel()
	c := startCluster(t, func(c *spec.Cluster) { c.TimeScale = 100 })
	admin := (&apiUser{t: t, cluster: c, namespace: c.namespace(t)}).with(c.Config)
	admin.create("v1 Pod lost", "metadata: {"+keepPods+"}, spec: {nodeName: never-was, "+oneContainer+"}")
	admin.await("v1 Pod lost", `{.status.phase} {.status.conditions[?(@.type=="DisruptionTarget")].reason} {.metadata.deletionGracePeriodSeconds}`, "Failed DeletionByPodGC 0")

	admin.create("v1 Node dead", "")
	admin.create("v1 Pod stuck", "spec: {nodeName: dead, "+oneContainer+"}")
	check(t, admin.CoreV1().Pods(admin.namespace).Delete(t.Context(), "stuck", metav1.DeleteOptions{}))
	must(admin.get("v1 Pod stuck"))(t)
	must(admin.patch("v1 Node dead", "spec: {taints: [{key: node.kubernetes.io/out-of-service, effect: NoExecute}]}"))(t)
	admin.awaitGone("v1 Pod stuck")
}
