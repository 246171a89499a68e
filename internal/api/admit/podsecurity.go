package admit

import (
	"context"
	"sync"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/warning"
	security "k8s.io/pod-security-admission/admission"
	"k8s.io/pod-security-admission/admission/api/load"
	"k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/metrics"
	"k8s.io/pod-security-admission/policy"
)

// podSecurity holds pods to the Pod Security Standard that their namespace's labels name.
func podSecurity(c Config) plugin {
	core := c.Informers.Core().V1()
	judge := &security.Admission{
		NamespaceGetter: security.NamespaceGetterFromListerAndClient(core.Namespaces().Lister(), c.Client),
		PodLister:       security.PodListerFromInformer(core.Pods().Lister()),
	}
	version := api.MajorMinorVersion(int(c.Version.BinaryVersion().Major()), int(c.Version.BinaryVersion().Minor()))
	complete := sync.OnceValue(func() (err error) {
		if judge.Configuration, err = load.LoadFromData(nil); err != nil {
			return err
		}
		if judge.Evaluator, err = policy.NewEvaluator(policy.DefaultChecks(), &version); err != nil {
			return err
		}
		judge.Metrics = metrics.NewPrometheusRecorder(version)
		return judge.CompleteConfiguration()
	})
	return plugin{validate: []handler{func(ctx context.Context, r request) error {
		resource := r.GetResource().GroupResource()
		written := r.GetOperation() == admission.Create || r.GetOperation() == admission.Update
		if !written || resource != corev1.Resource("namespaces") && !(security.DefaultPodSpecExtractor{}).HasPodSpec(resource) {
			return nil
		}
		if err := complete(); err != nil {
			return err
		}
		return applyVerdict(ctx, judge.Validate(ctx, &api.AttributesRecord{
			Name: r.GetName(), Namespace: r.GetNamespace(), Kind: r.GetKind(), Resource: r.GetResource(), Subresource: r.GetSubresource(),
			Operation: admissionv1.Operation(r.GetOperation()), Object: r.GetObject(), OldObject: r.GetOldObject(), Username: r.GetUserInfo().GetName(),
		}))
	}}}
}

func applyVerdict(ctx context.Context, verdict *admissionv1.AdmissionResponse) error {
	for _, text := range verdict.Warnings {
		warning.AddWarning(ctx, "", text)
	}
	if verdict.Allowed {
		return nil
	}
	status := *verdict.Result
	status.Status = metav1.StatusFailure
	return &apierrors.StatusError{ErrStatus: status}
}
