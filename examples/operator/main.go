// Operator is a small controller-runtime operator with a custom resource and a
// webhook. Its tests show how to use coracletest.
package main

import (
	"log"
	"log/slog"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
)

func main() {
	ctrl.SetLogger(logr.FromSlogHandler(slog.Default().Handler()))
	manager, err := newManager(ctrl.GetConfigOrDie(), ctrl.Options{})
	if err == nil {
		err = manager.Start(ctrl.SetupSignalHandler())
	}
	if err != nil {
		log.Fatal(err)
	}
}

func newManager(config *rest.Config, options ctrl.Options) (ctrl.Manager, error) {
	options.Scheme = runtime.NewScheme()
	addWebsites(options.Scheme)
	if err := scheme.AddToScheme(options.Scheme); err != nil {
		return nil, err
	}
	manager, err := ctrl.NewManager(config, options)
	if err != nil {
		return nil, err
	}
	if err := ctrl.NewControllerManagedBy(manager).For(&Website{}).Owns(&appsv1.Deployment{}).Complete(reconciler{manager.GetClient()}); err != nil {
		return nil, err
	}
	return manager, ctrl.NewWebhookManagedBy(manager, &Website{}).WithDefaulter(rules{}).WithValidator(rules{}).Complete()
}
