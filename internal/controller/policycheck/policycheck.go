// Package policycheck checks the expressions of each ValidatingAdmissionPolicy
// against the schemas of the kinds that it matches, and reports in its status.
package policycheck

import (
	"context"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission/plugin/policy/validating"
	"k8s.io/apiserver/pkg/cel/openapi/resolver"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/restmapper"

	"github.com/coracle/coracle/internal/controller"
)

// New makes the controller.
func New(env controller.Env) controller.Controller {
	policies := env.Informers.Admissionregistration().V1().ValidatingAdmissionPolicies()
	loop := controller.NewLoop("policy-type-check", 1, func(ctx context.Context, key controller.Key) (time.Time, error) {
		policy, err := policies.Lister().Get(key.Name)
		if err != nil || policy.Status.ObservedGeneration >= policy.Generation {
			return time.Time{}, nil
		}
		// Discovery is read afresh, and not kept: policies change rarely.
		discovery := memory.NewMemCacheClient(env.Client.Discovery())
		checker := validating.TypeChecker{
			SchemaResolver: &resolver.ClientDiscoveryResolver{Discovery: discovery},
			RestMapper:     restmapper.NewDeferredDiscoveryRESTMapper(discovery),
		}
		policy = policy.DeepCopy()
		policy.Status.ObservedGeneration = policy.Generation
		policy.Status.TypeChecking = &admissionv1.TypeChecking{ExpressionWarnings: checker.Check(policy)}
		if _, err = env.Client.AdmissionregistrationV1().ValidatingAdmissionPolicies().UpdateStatus(ctx, policy, metav1.UpdateOptions{}); apierrors.IsNotFound(err) {
			err = nil
		}
		return time.Time{}, err
	})
	controller.WatchKeys(loop, policies.Informer())
	return loop
}
