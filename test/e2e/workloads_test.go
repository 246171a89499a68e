package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/coracle/coracle/test/rig"
)

func TestKubectlRolloutWorksOnEachKind(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"Deployment", "DaemonSet", "StatefulSet"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			ns, object := rig.Shared(t).Namespace(t), strings.ToLower(kind)+"/app"
			ns.Apply(`{apiVersion: apps/v1, kind: %s, metadata: {name: app}, spec: {selector: {matchLabels: {app: app}},
  template: {metadata: {labels: {app: app}}, spec: {containers: [{name: main, image: %q, env: [{name: VERSION, value: one}]}]}}}}`, kind, rig.Toolbox)
			rolledOut := func(version string, revisions ...int) {
				t.Helper()
				ns.Kubectl("rollout", "status", object, "--timeout=2m")
				ns.AwaitOutput(`^(`+version+` ?)+$`, "get", "pods", "-o", "jsonpath={.items[*].spec.containers[0].env[0].value}")
				history := "CHANGE-CAUSE"
				for _, revision := range revisions {
					history += fmt.Sprintf(`\s+%d +<none>`, revision)
				}
				ns.AwaitOutput(history+"$", "rollout", "history", object)
			}
			rolledOut("one", 1)
			ns.Kubectl("set", "env", object, "VERSION=two")
			rolledOut("two", 1, 2)
			ns.Kubectl("rollout", "undo", object)
			rolledOut("one", 2, 3)
			if out := ns.Kubectl("rollout", "undo", object, "--to-revision=3"); !strings.Contains(out, "skipped rollback") {
				t.Errorf("going back to the present revision printed %q", out)
			}
			ns.Kubectl("rollout", "restart", object)
			rolledOut("one", 2, 3, 4)
			if kind != "DaemonSet" {
				ns.Kubectl("scale", object, "--replicas=3")
				ns.AwaitReady("app=app", 3)
			}
		})
	}
}

func TestIndexedJobTellsEachContainerItsIndex(t *testing.T) {
	t.Parallel()
	ns := rig.Shared(t).Namespace(t)
	ns.Apply(`{apiVersion: batch/v1, kind: Job, metadata: {name: shards}, spec: {completions: 3, parallelism: 2, completionMode: Indexed,
  template: {spec: {restartPolicy: Never, containers: [{name: main, image: %q, args: [echo, "$(JOB_COMPLETION_INDEX)", ";", hostname]}]}}}}`, rig.Toolbox)
	ns.Kubectl("wait", "job/shards", "--for=condition=Complete", "--timeout=2m")
	for index := range 3 {
		selector := fmt.Sprint("batch.kubernetes.io/job-completion-index=", index)
		if got, want := strings.Join(strings.Fields(ns.Kubectl("logs", "-l", selector)), " "), fmt.Sprintf("%d shards-%[1]d", index); got != want {
			t.Errorf("pod %d printed %q, want %q", index, got, want)
		}
	}
}
