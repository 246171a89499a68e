// Package certificates declares the kinds of the certificates.k8s.io API group.
package certificates

import (
	"context"
	"slices"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/coracle/coracle/internal/api/kinds/check"
	"github.com/coracle/coracle/internal/api/kinds/kind"
	"github.com/coracle/coracle/internal/api/kinds/table"
)

type signingRequest = certificatesv1.CertificateSigningRequest

// Kinds returns the group's kinds.
func Kinds() []kind.Kind {
	return []kind.Kind{&kind.Of[*signingRequest]{
		Version:        certificatesv1.SchemeGroupVersion,
		Resource:       "certificatesigningrequests",
		ClusterScoped:  true,
		ShortNames:     []string{"csr"},
		PrepareCreate:  recordRequester,
		PrepareUpdate:  func(r, old *signingRequest) { r.Spec = old.Spec },
		Name:           check.PathSegmentName,
		ValidateCreate: validateRequest,
		Columns: []table.Column{
			table.Name, table.Age, table.Text("SignerName"), table.Text("Requestor"), table.Text("RequestedDuration"), table.Text("Condition"),
		},
		Row:    requestRow,
		Fields: map[string]func(*signingRequest) string{"spec.signerName": func(r *signingRequest) string { return r.Spec.SignerName }},
		Status: &kind.Status[*signingRequest]{
			Prepare:  prepareStatus,
			Validate: validateSignerStatus,
		},
		Subresources: []kind.Subresource[*signingRequest]{{
			Name: "approval",
			Prepare: func(r, old *signingRequest) {
				r.Spec, r.Status.Certificate = old.Spec, old.Status.Certificate
				dateConditions(r, old)
			},
			Validate: validateStatus,
			Ignores:  []string{"spec"},
		}},
	}}
}

// recordRequester replaces whatever identity the request claims with its sender's.
func recordRequester(ctx context.Context, r *signingRequest) {
	spec := &r.Spec
	spec.Username, spec.UID, spec.Groups, spec.Extra = "", "", nil, nil
	user, ok := request.UserFrom(ctx)
	if !ok {
		return
	}
	spec.Username, spec.UID, spec.Groups = user.GetName(), user.GetUID(), user.GetGroups()
	spec.Extra = map[string]certificatesv1.ExtraValue{}
	for key, values := range user.GetExtra() {
		spec.Extra[key] = values
	}
}

func isVerdict(c certificatesv1.CertificateSigningRequestCondition) bool {
	return c.Type == certificatesv1.CertificateApproved || c.Type == certificatesv1.CertificateDenied
}

// prepareStatus undoes edits to the verdict, which only the approval subresource may write.
func prepareStatus(r, old *signingRequest) {
	for i, c := range r.Status.Conditions {
		for _, was := range old.Status.Conditions {
			if isVerdict(c) && was.Type == c.Type {
				r.Status.Conditions[i] = was
			}
		}
	}
	dateConditions(r, old)
}

func dateConditions(r, old *signingRequest) {
	now := metav1.Now()
	for i := range r.Status.Conditions {
		c := &r.Status.Conditions[i]
		for _, was := range old.Status.Conditions {
			if was.Type == c.Type && was.Status == c.Status {
				kind.Fill(&c.LastTransitionTime, was.LastTransitionTime)
			}
		}
		kind.Fill(&c.LastTransitionTime, now)
		kind.Fill(&c.LastUpdateTime, now)
	}
}

func has(r *signingRequest, t certificatesv1.RequestConditionType) bool {
	return slices.ContainsFunc(r.Status.Conditions, func(c certificatesv1.CertificateSigningRequestCondition) bool { return c.Type == t })
}

func requestRow(r *signingRequest) []any {
	state, lifetime := "Pending", table.None
	if has(r, certificatesv1.CertificateDenied) {
		state = "Denied"
	} else if has(r, certificatesv1.CertificateApproved) {
		state = "Approved"
	}
	if has(r, certificatesv1.CertificateFailed) {
		state += ",Failed"
	}
	if len(r.Status.Certificate) > 0 {
		state += ",Issued"
	}
	if seconds := r.Spec.ExpirationSeconds; seconds != nil {
		lifetime = duration.HumanDuration(time.Duration(*seconds) * time.Second)
	}
	return []any{r.Name, r.CreationTimestamp, r.Spec.SignerName, r.Spec.Username, lifetime, state}
}
