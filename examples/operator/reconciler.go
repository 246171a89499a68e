package main

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// reconciler gives each Website a Deployment, and reports how that is doing.
type reconciler struct{ client.Client }

func (r reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	var site Website
	if err := r.Get(ctx, request.NamespacedName, &site); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err) // the garbage collector removes its Deployment
	}
	deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: site.Namespace, Name: site.Name}}
	_, err := ctrl.CreateOrUpdate(ctx, r, deployment, func() error {
		describe(&site, &deployment.Spec)
		return ctrl.SetControllerReference(&site, deployment, r.Scheme())
	})
	if err != nil {
		return ctrl.Result{}, fmt.Errorf("keep the Deployment of %s: %w", request, err)
	}
	if meta.SetStatusCondition(&site.Status.Conditions, readiness(&site, deployment)) {
		err = r.Status().Update(ctx, &site)
	}
	return ctrl.Result{}, err
}

// describe leaves alone what the API server has defaulted.
func describe(site *Website, spec *appsv1.DeploymentSpec) {
	labels := map[string]string{"example.com/website": site.Name}
	spec.Replicas, spec.Selector, spec.Template.Labels = &site.Spec.Replicas, &metav1.LabelSelector{MatchLabels: labels}, labels
	if len(spec.Template.Spec.Containers) == 0 {
		spec.Template.Spec.Containers = []corev1.Container{{Name: "server"}}
	}
	spec.Template.Spec.Containers[0].Image = site.Spec.Image
}

func readiness(site *Website, deployment *appsv1.Deployment) metav1.Condition {
	ready := metav1.Condition{
		Type: "Ready", Status: metav1.ConditionFalse, Reason: "ServersMissing", ObservedGeneration: site.Generation,
		Message: fmt.Sprintf("%d of %d servers are ready", deployment.Status.ReadyReplicas, site.Spec.Replicas),
	}
	if deployment.Status.ReadyReplicas >= site.Spec.Replicas {
		ready.Status, ready.Reason = metav1.ConditionTrue, "Serving"
	}
	return ready
}
