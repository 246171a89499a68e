package admissionregistration

import (
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/internal/api/kinds/check"
	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/api/kinds/table"
)

func validatingWebhooks() kind.Kind {
	return &kind.Of[*admissionv1.ValidatingWebhookConfiguration]{
		Version:       admissionv1.SchemeGroupVersion,
		Resource:      "validatingwebhookconfigurations",
		ClusterScoped: true,
		Categories:    []string{"api-extensions"},
		Default: func(c *admissionv1.ValidatingWebhookConfiguration) {
			for i := range c.Webhooks {
				defaultWebhook(&c.Webhooks[i])
			}
		},
		Generation:           func(c *admissionv1.ValidatingWebhookConfiguration) any { return c.Webhooks },
		Validate:             func(at check.At, c *admissionv1.ValidatingWebhookConfiguration) { validateWebhooks(at, c.Webhooks) },
		NeedsResourceVersion: true,
		Columns:              []table.Column{table.Name, table.Integer("Webhooks"), table.Age},
		Row: func(c *admissionv1.ValidatingWebhookConfiguration) []any {
			return []any{c.Name, len(c.Webhooks), c.CreationTimestamp}
		},
	}
}

func mutatingWebhooks() kind.Kind {
	return &kind.Of[*admissionv1.MutatingWebhookConfiguration]{
		Version:       admissionv1.SchemeGroupVersion,
		Resource:      "mutatingwebhookconfigurations",
		ClusterScoped: true,
		Categories:    []string{"api-extensions"},
		Default: func(c *admissionv1.MutatingWebhookConfiguration) {
			for i := range c.Webhooks {
				defaultMutatingWebhook(&c.Webhooks[i])
			}
		},
		Generation:           func(c *admissionv1.MutatingWebhookConfiguration) any { return c.Webhooks },
		Validate:             validateMutatingWebhooks,
		NeedsResourceVersion: true,
		Columns:              []table.Column{table.Name, table.Integer("Webhooks"), table.Age},
		Row: func(c *admissionv1.MutatingWebhookConfiguration) []any {
			return []any{c.Name, len(c.Webhooks), c.CreationTimestamp}
		},
	}
}

func defaultWebhook(w *admissionv1.ValidatingWebhook) {
	kind.FillPointer(&w.FailurePolicy, admissionv1.Fail)
	kind.FillPointer(&w.MatchPolicy, admissionv1.Equivalent)
	kind.FillPointer(&w.NamespaceSelector, metav1.LabelSelector{})
	kind.FillPointer(&w.ObjectSelector, metav1.LabelSelector{})
	kind.FillPointer(&w.TimeoutSeconds, 10)
	defaultRules(w.Rules)
	if service := w.ClientConfig.Service; service != nil {
		kind.FillPointer(&service.Port, 443)
	}
}

func defaultMutatingWebhook(w *admissionv1.MutatingWebhook) {
	c := commonPart(w)
	defaultWebhook(&c)
	w.FailurePolicy, w.MatchPolicy, w.TimeoutSeconds = c.FailurePolicy, c.MatchPolicy, c.TimeoutSeconds
	w.NamespaceSelector, w.ObjectSelector = c.NamespaceSelector, c.ObjectSelector
	kind.FillPointer(&w.ReinvocationPolicy, admissionv1.NeverReinvocationPolicy)
}

// commonPart is a mutating webhook without its one extra field. It shares the webhook's pointers and lists.
func commonPart(w *admissionv1.MutatingWebhook) admissionv1.ValidatingWebhook {
	return admissionv1.ValidatingWebhook{
		Name: w.Name, ClientConfig: w.ClientConfig, Rules: w.Rules, FailurePolicy: w.FailurePolicy, MatchPolicy: w.MatchPolicy,
		NamespaceSelector: w.NamespaceSelector, ObjectSelector: w.ObjectSelector, SideEffects: w.SideEffects,
		TimeoutSeconds: w.TimeoutSeconds, AdmissionReviewVersions: w.AdmissionReviewVersions, MatchConditions: w.MatchConditions,
	}
}
