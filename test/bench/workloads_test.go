package bench

import (
	"fmt"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/coracle/coracle/test/rig"
)

// BenchmarkScaleUp times a Deployment from no pods to 50 ready ones, and compares each pod's share with one pod alone.
func BenchmarkScaleUp(b *testing.B) {
	const many = 50
	c := rig.Start(b)
	ns := c.Namespace(b)
	ns.Kubectl("create", "deployment", "web", "--image", rig.Toolbox, "--replicas=0")
	deployments := c.Client.AppsV1().Deployments(ns.Name)
	scaleUp := func(replicas int32) time.Duration {
		ns.Kubectl("scale", "deployment/web", "--replicas=0")
		ns.AwaitOutput("^$", "get", "pods", "-o", "name")
		began := time.Now()
		scaled, err := deployments.Patch(b.Context(), "web", types.MergePatchType, fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, replicas), metav1.PatchOptions{})
		if err != nil {
			b.Fatal(err)
		}
		changes, err := deployments.Watch(b.Context(), metav1.ListOptions{ResourceVersion: scaled.ResourceVersion, TimeoutSeconds: new(int64(300))})
		if err != nil {
			b.Fatal(err)
		}
		defer changes.Stop()
		for change := range changes.ResultChan() {
			if d, ok := change.Object.(*appsv1.Deployment); ok && d.Status.ReadyReplicas == replicas {
				return time.Since(began)
			}
		}
		b.Fatalf("%d pods did not become ready", replicas)
		return 0
	}
	scaleUp(2) // each node's first container pays for what the rest share
	var one, all time.Duration
	for b.Loop() {
		one += scaleUp(1)
		all += scaleUp(many)
	}
	b.ReportMetric(float64(all)/float64(b.N), "ns/op")
	b.ReportMetric(float64(all)/many/float64(one), "each/alone")
}
