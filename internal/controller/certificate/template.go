package certificate

import (
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/coracle/coracle/internal/pki"
)

const (
	longestLife = 365 * 24 * time.Hour
	backdate    = 5 * time.Minute
)

// rules are what one signer asks of a request.
type rules struct {
	// purpose is the one extended usage that it grants.
	purpose certificatesv1.KeyUsage
	forNode bool
}

// rulesOf is nil for a signer that is somebody else's.
func rulesOf(signerName string) *rules {
	switch signerName {
	case certificatesv1.KubeAPIServerClientSignerName:
		return &rules{purpose: certificatesv1.UsageClientAuth}
	case certificatesv1.KubeAPIServerClientKubeletSignerName:
		return &rules{purpose: certificatesv1.UsageClientAuth, forNode: true}
	case certificatesv1.KubeletServingSignerName:
		return &rules{purpose: certificatesv1.UsageServerAuth, forNode: true}
	}
	return nil
}

// newTemplate takes only the subject, names and key from a request, so it cannot ask to be an authority.
func newTemplate(spec certificatesv1.CertificateSigningRequestSpec, now time.Time) (*x509.Certificate, error) {
	request, err := pki.ParseRequest(spec.Request)
	if err != nil {
		return nil, err
	}
	signer := rulesOf(spec.SignerName)
	if err := errors.Join(request.CheckSignature(), signer.checkUsages(spec.Usages), signer.checkNames(request)); err != nil {
		return nil, err
	}
	life := longestLife
	if spec.ExpirationSeconds != nil {
		life = min(life, time.Duration(*spec.ExpirationSeconds)*time.Second)
	}
	template := &x509.Certificate{
		Subject: request.Subject, PublicKey: request.PublicKey, BasicConstraintsValid: true,
		DNSNames: request.DNSNames, IPAddresses: request.IPAddresses, EmailAddresses: request.EmailAddresses, URIs: request.URIs,
		NotBefore: now.Add(-backdate), NotAfter: now.Add(life),
	}
	for _, usage := range slices.Compact(slices.Sorted(slices.Values(spec.Usages))) {
		switch usage {
		case certificatesv1.UsageDigitalSignature:
			template.KeyUsage |= x509.KeyUsageDigitalSignature
		case certificatesv1.UsageKeyEncipherment:
			template.KeyUsage |= x509.KeyUsageKeyEncipherment
		case certificatesv1.UsageClientAuth:
			template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageClientAuth)
		case certificatesv1.UsageServerAuth:
			template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
		}
	}
	return template, nil
}

func (r rules) checkUsages(usages []certificatesv1.KeyUsage) error {
	side := strings.TrimSuffix(string(r.purpose), " auth")
	for _, usage := range usages {
		if usage != r.purpose && usage != certificatesv1.UsageDigitalSignature && usage != certificatesv1.UsageKeyEncipherment {
			return fmt.Errorf("invalid usage for %s certificate: %s", side, usage)
		}
	}
	if !slices.Contains(usages, r.purpose) {
		return fmt.Errorf("missing required usage for %s certificate: %s", side, r.purpose)
	}
	return nil
}

func (r rules) checkNames(request *x509.CertificateRequest) error {
	hosts := len(request.DNSNames) + len(request.IPAddresses)
	switch {
	case !r.forNode:
		return nil
	case !slices.Equal(request.Subject.Organization, []string{user.NodesGroup}):
		return errors.New("subject organization is not system:nodes")
	case !strings.HasPrefix(request.Subject.CommonName, "system:node:"):
		return errors.New("subject common name does not begin with system:node:") //nolint:staticcheck // upstream's words
	case len(request.EmailAddresses)+len(request.URIs) > 0:
		return errors.New("email and URI subjectAltNames are not allowed")
	case r.purpose == certificatesv1.UsageServerAuth && hosts == 0:
		return errors.New("DNS or IP subjectAltName is required")
	case r.purpose == certificatesv1.UsageClientAuth && hosts > 0:
		return errors.New("DNS and IP subjectAltNames are not allowed")
	}
	return nil
}
