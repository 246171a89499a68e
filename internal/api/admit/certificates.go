package admit

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	certificatesv1 "k8s.io/api/certificates/v1"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/coracle/coracle/internal/pki"
)

// certificates checks who may approve and sign for a signer, and that nobody asks to be in system:masters.
func certificates(authz authorizer.Authorizer) plugin {
	needs := func(verb string) func(context.Context, request, *certificatesv1.CertificateSigningRequest) error {
		return func(ctx context.Context, r request, csr *certificatesv1.CertificateSigningRequest) error {
			old := r.GetOldObject().(*certificatesv1.CertificateSigningRequest)
			if verb == "sign" && reflect.DeepEqual(csr.Status, old.Status) {
				return nil
			}
			domain, _, _ := strings.Cut(old.Spec.SignerName, "/")
			for _, name := range []string{old.Spec.SignerName, domain + "/*"} {
				if allowed(ctx, authz, authorizer.AttributesRecord{
					User: r.GetUserInfo(), Verb: verb, APIGroup: certificatesv1.GroupName, Resource: "signers", Name: name,
				}) {
					return nil
				}
			}
			return fmt.Errorf("user not permitted to %s requests with signerName %q", verb, old.Spec.SignerName)
		}
	}
	return plugin{validate: []handler{
		on("approval", needs("approve"), admission.Update), on("status", needs("sign"), admission.Update), onCreate(refuseMasters),
	}}
}

func refuseMasters(csr *certificatesv1.CertificateSigningRequest) error {
	if csr.Spec.SignerName != certificatesv1.KubeAPIServerClientSignerName {
		return nil
	}
	parsed, err := pki.ParseRequest(csr.Spec.Request)
	if err != nil {
		return fmt.Errorf("failed to parse CSR: %w", err)
	}
	if slices.Contains(parsed.Subject.Organization, user.SystemPrivilegedGroup) {
		return fmt.Errorf("use of %s signer with %s group is not allowed", csr.Spec.SignerName, user.SystemPrivilegedGroup)
	}
	return nil
}

func allowed(ctx context.Context, authz authorizer.Authorizer, record authorizer.AttributesRecord) bool {
	record.ResourceRequest = true
	decision, _, err := authz.Authorize(ctx, record)
	return err == nil && decision == authorizer.DecisionAllow
}
