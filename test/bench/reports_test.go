package bench

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/internal/runtime/simulated"
	"github.com/coracle/coracle/test/rig"
)

// BenchmarkReports times `why` and `rehearse drain` beside kubectl's listing of every pod, with 30 pods on each node.
func BenchmarkReports(b *testing.B) {
	for _, nodes := range []int{100, 1000} {
		b.Run(fmt.Sprint("nodes=", nodes), func(b *testing.B) {
			c := rig.Start(b, "--workers", "0", "--simulated", strconv.Itoa(nodes))
			ns := c.Namespace(b)
			const replicas = 300
			for app := range 30 * nodes / replicas {
				ns.Apply(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: app%d}, spec: {replicas: %d, selector: {matchLabels: {app: app%[1]d}},
  template: {metadata: {labels: {app: app%[1]d}}, spec: {nodeSelector: {%[3]s: "true"}, containers: [{name: c, image: i}]}}}}
---
{apiVersion: v1, kind: Service, metadata: {name: app%[1]d}, spec: {selector: {app: app%[1]d}, ports: [{port: 80}]}}
---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: app%[1]d}, spec: {maxUnavailable: 1, selector: {matchLabels: {app: app%[1]d}}}}`,
					app, replicas, simulated.Label)
				ns.Kubectl("wait", "--timeout=10m", fmt.Sprint("--for=jsonpath={.status.readyReplicas}=", replicas), fmt.Sprint("deployment/app", app))
			}
			first, err := c.Client.CoreV1().Pods(ns.Name).List(b.Context(), metav1.ListOptions{Limit: 1})
			if err != nil {
				b.Fatal(err)
			}
			var listing, why, rehearsal time.Duration
			timed := func(total *time.Duration, words ...string) {
				began := time.Now()
				c.Run(b, words...)
				*total += time.Since(began)
			}
			for b.Loop() {
				timed(&listing, "kubectl", "get", "pods", "-A", "-o", "json")
				timed(&why, "coracle", "why", "-n", ns.Name, "pod/"+first.Items[0].Name)
				timed(&rehearsal, "coracle", "rehearse", "drain", first.Items[0].Spec.NodeName)
			}
			b.ReportMetric(float64(why)/float64(listing), "why/listing")
			b.ReportMetric(float64(rehearsal)/float64(listing), "rehearse/listing")
		})
	}
}
