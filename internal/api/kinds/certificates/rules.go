package certificates

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/internal/api/kinds/check"
)

func validateRequest(at check.At, r *signingRequest) {
	at, spec := at.Child("spec"), &r.Spec
	if err := verifyRequest(spec.Request); err != nil {
		at.Child("request").Invalid(spec.Request, err.Error())
	}
	at.Child("usages").NotEmpty(len(spec.Usages), "")
	seen := check.Seen[certificatesv1.KeyUsage]{}
	for i, usage := range spec.Usages {
		check.OneOf(at.Child("usages").Index(i), usage, "any", "cert sign", "client auth", "code signing", "content commitment", "crl sign",
			"decipher only", "digital signature", "email protection", "encipher only", "ipsec end system", "ipsec tunnel", "ipsec user",
			"key agreement", "key encipherment", "microsoft sgc", "netscape sgc", "ocsp signing", "s/mime", "server auth", "signing", "timestamping")
		seen.Unique(at.Child("usages").Index(i), usage)
	}
	validateSigner(at.Child("signerName"), spec.SignerName)
	check.AtLeast(at.Child("expirationSeconds"), spec.ExpirationSeconds, 600, "may not specify a duration less than 600 seconds (10 minutes)")
}

func verifyRequest(text []byte) error {
	block, _ := pem.Decode(text)
	if block == nil || block.Type != "CERTIFICATE REQUEST" {
		return errors.New("PEM block type must be CERTIFICATE REQUEST")
	}
	parsed, err := x509.ParseCertificateRequest(block.Bytes)
	if err != nil {
		return err
	}
	return parsed.CheckSignature()
}

func validateSigner(at check.At, name string) {
	domain, signer, ok := strings.Cut(name, "/")
	switch {
	case !at.Present(name):
	case name == "kubernetes.io/legacy-unknown":
		at.Invalid(name, "the legacy signerName is not allowed via this API version")
	case !ok || strings.Contains(signer, "/"):
		at.Invalid(name, "must be a fully qualified domain and path of the form 'example.com/signer-name'")
	default:
		at.MaxBytes(len(domain), 253)
		validateSegments(at, domain, check.Label)
		if !strings.Contains(domain, ".") {
			at.Invalid(domain, "should be a domain with at least two segments separated by dots")
		}
		validateSegments(at, signer, check.Subdomain)
		at.MaxBytes(len(name), 571)
	}
}

func validateSegments(at check.At, name string, format check.Format) {
	for segment := range strings.SplitSeq(name, ".") {
		if problems := format(segment); len(problems) > 0 {
			at.Invalidf(name, "validating label %q: %s", segment, strings.Join(problems, "; "))
			return
		}
	}
}

func validateSignerStatus(at check.At, r, old *signingRequest) {
	validateStatus(at, r, old)
	for _, c := range r.Status.Conditions {
		if isVerdict(c) && !has(old, c.Type) {
			at.Child("status", "conditions").Forbidden(fmt.Sprintf("updates may not add a condition of type %q", c.Type))
		}
	}
}

func validateStatus(at check.At, r, old *signingRequest) {
	conditions, seen := at.Child("status", "conditions"), check.Seen[certificatesv1.RequestConditionType]{}
	for i, c := range r.Status.Conditions {
		at := conditions.Index(i)
		at.Child("type").Present(string(c.Type))
		if isVerdict(c) || c.Type == certificatesv1.CertificateFailed {
			check.NeedsOneOf(at.Child("status"), c.Status, corev1.ConditionTrue)
		} else {
			check.NeedsOneOf(at.Child("status"), c.Status, corev1.ConditionFalse, corev1.ConditionTrue, corev1.ConditionUnknown)
		}
		seen.Unique(at.Child("type"), c.Type)
		if isVerdict(c) && seen[certificatesv1.CertificateApproved] && seen[certificatesv1.CertificateDenied] {
			conditions.Invalid(c.Type, "Approved and Denied conditions are mutually exclusive")
		}
	}
	for _, t := range []certificatesv1.RequestConditionType{certificatesv1.CertificateApproved, certificatesv1.CertificateDenied, certificatesv1.CertificateFailed} {
		if has(old, t) && !has(r, t) {
			conditions.Forbidden(fmt.Sprintf("updates may not remove a condition of type %q", t))
		}
	}
	at = at.Child("status", "certificate")
	if len(old.Status.Certificate) > 0 {
		at.Frozen(r.Status.Certificate, old.Status.Certificate, "updates may not modify existing certificate content")
	}
	if err := verifyCertificates(r.Status.Certificate); len(r.Status.Certificate) > 0 && err != nil {
		at.Invalid("<certificate data>", err.Error())
	}
}

func verifyCertificates(text []byte) error {
	block, rest := pem.Decode(text)
	if block == nil {
		return errors.New("must contain at least one CERTIFICATE PEM block")
	}
	for ; block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			return fmt.Errorf("only CERTIFICATE PEM blocks are allowed, found %q", block.Type)
		}
		if len(block.Headers) > 0 {
			return errors.New("no PEM block headers are permitted")
		}
		if _, err := x509.ParseCertificate(block.Bytes); err != nil {
			return err
		}
	}
	return nil
}
