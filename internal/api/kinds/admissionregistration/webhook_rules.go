package admissionregistration

import (
	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apiserver/pkg/util/webhook"

	"github.com/coracle/coracle/internal/api/kinds/check"
)

func validateMutatingWebhooks(at check.At, c *admissionv1.MutatingWebhookConfiguration) {
	common := make([]admissionv1.ValidatingWebhook, len(c.Webhooks))
	for i := range c.Webhooks {
		common[i] = commonPart(&c.Webhooks[i])
		check.OptionalOneOf(at.Child("webhooks").Index(i).Child("reinvocationPolicy"), c.Webhooks[i].ReinvocationPolicy,
			admissionv1.IfNeededReinvocationPolicy, admissionv1.NeverReinvocationPolicy)
	}
	validateWebhooks(at, common)
}

func validateWebhooks(at check.At, hooks []admissionv1.ValidatingWebhook) {
	names := check.Seen[string]{}
	for i := range hooks {
		at, w := at.Child("webhooks").Index(i), &hooks[i]
		validateWebhook(at, w)
		if w.Name != "" {
			names.Unique(at.Child("name"), w.Name)
		}
	}
}

func validateWebhook(at check.At, w *admissionv1.ValidatingWebhook) {
	at.Add(validation.IsFullyQualifiedName(at.Child("name").Path, w.Name))
	for i, rule := range w.Rules {
		validateRule(at.Child("rules").Index(i), rule)
	}
	check.OptionalOneOf(at.Child("failurePolicy"), w.FailurePolicy, admissionv1.Fail, admissionv1.Ignore)
	check.OptionalOneOf(at.Child("matchPolicy"), w.MatchPolicy, admissionv1.Equivalent, admissionv1.Exact)
	if w.SideEffects == nil {
		at.Child("sideEffects").Required("must specify one of None, NoneOnDryRun")
	}
	check.OptionalOneOf(at.Child("sideEffects"), w.SideEffects, admissionv1.SideEffectClassNone, admissionv1.SideEffectClassNoneOnDryRun)
	if seconds := *w.TimeoutSeconds; seconds < 1 || seconds > 30 {
		at.Child("timeoutSeconds").Invalid(seconds, "the timeout value must be between 1 and 30 seconds")
	}
	at.Child("namespaceSelector").Selector(w.NamespaceSelector)
	at.Child("objectSelector").Selector(w.ObjectSelector)
	switch client, c := at.Child("clientConfig"), w.ClientConfig; {
	case (c.URL == nil) == (c.Service == nil):
		client.Required("exactly one of url or service is required")
	case c.URL != nil:
		at.Add(webhook.ValidateWebhookURL(client.Child("url").Path, *c.URL, true))
	default:
		at.Add(webhook.ValidateWebhookService(client.Child("service").Path, c.Service.Namespace, c.Service.Name, c.Service.Path, *c.Service.Port))
	}
	validateMatchConditions(at.Child("matchConditions"), w.MatchConditions, false)
	validateReviewVersions(at.Child("admissionReviewVersions"), w.AdmissionReviewVersions)
}

func validateReviewVersions(at check.At, versions []string) {
	if !at.NotEmpty(len(versions), "must specify one of v1, v1beta1") {
		return
	}
	seen := check.Seen[string]{}
	for i, version := range versions {
		if seen.Again(version) {
			at.Index(i).Invalid(version, "duplicate version")
		} else {
			at.Index(i).Is(version, validation.IsDNS1035Label)
		}
	}
	if !seen["v1"] && !seen["v1beta1"] {
		at.Invalid(versions, "must include at least one of v1, v1beta1")
	}
}
