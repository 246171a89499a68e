package bench

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/internal/testenv"
	"github.com/coracle/coracle/test/rig"
)

// BenchmarkResume times `up` for a stopped cluster of 5,000 objects, by turns with a fresh `up`.
func BenchmarkResume(b *testing.B) {
	used, fresh := rig.Start(b), rig.New(b)
	var group errgroup.Group
	group.SetLimit(16)
	for n := range 500 {
		group.Go(func() error { return addApplication(b, used, fmt.Sprint("app", n)) })
	}
	if err := group.Wait(); err != nil {
		b.Fatal(err)
	}
	// Each application is ten objects, with the ReplicaSet, EndpointSlice and Endpoints that the controllers add.
	testenv.Eventually(b, "there are 5,000 objects", func() error {
		listed := used.Run(b, "kubectl", "get", "deploy,rs,svc,endpoints,endpointslices,sa,secrets,cm", "-o", "name")
		if count := len(strings.Fields(listed)); count < 5000 {
			return fmt.Errorf("there are %d", count)
		}
		return nil
	})
	used.Run(b, "coracle", "down")
	var resuming, creating time.Duration
	timed := func(total *time.Duration, c *rig.Cluster, then string) {
		began := time.Now()
		c.Run(b, "coracle", "up")
		*total += time.Since(began)
		c.Run(b, "coracle", then)
	}
	for b.Loop() {
		timed(&resuming, used, "down")
		timed(&creating, fresh, "delete")
	}
	b.ReportMetric(float64(resuming)/float64(b.N), "ns/op")
	b.ReportMetric(float64(resuming)/float64(creating), "resume/fresh")
}

func addApplication(b *testing.B, c *rig.Cluster, name string) error {
	ctx, core, create := b.Context(), c.Client.CoreV1(), metav1.CreateOptions{}
	const namespace = metav1.NamespaceDefault
	meta := func(suffix string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Name: name + suffix, Labels: map[string]string{"app": name}}
	}
	labels, text := meta("").Labels, map[string]string{"settings": strings.Repeat("key = value\n", 80)}
	errs := make([]error, 7)
	_, errs[0] = c.Client.AppsV1().Deployments(namespace).Create(ctx, &appsv1.Deployment{ObjectMeta: meta(""), Spec: appsv1.DeploymentSpec{
		Replicas: new(int32(0)), Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: meta(""), Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "c", Image: rig.Toolbox}}}},
	}}, create)
	_, errs[1] = core.Services(namespace).Create(ctx, &corev1.Service{ObjectMeta: meta(""),
		Spec: corev1.ServiceSpec{Selector: labels, Ports: []corev1.ServicePort{{Port: 80}}}}, create)
	_, errs[2] = core.ServiceAccounts(namespace).Create(ctx, &corev1.ServiceAccount{ObjectMeta: meta("")}, create)
	_, errs[3] = core.Secrets(namespace).Create(ctx, &corev1.Secret{ObjectMeta: meta(""), StringData: text}, create)
	for n := range 3 {
		_, errs[4+n] = core.ConfigMaps(namespace).Create(ctx, &corev1.ConfigMap{ObjectMeta: meta(fmt.Sprint("-", n)), Data: text}, create)
	}
	return errors.Join(errs...)
}
