// Package certificate signs approved CertificateSigningRequests with the
// cluster's authority, and removes old ones.
package certificate

import (
	"context"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	certificatesclient "k8s.io/client-go/kubernetes/typed/certificates/v1"
	certificateslisters "k8s.io/client-go/listers/certificates/v1"

	"github.com/coracle/coracle/internal/controller"
	"github.com/coracle/coracle/internal/pki"
)

// How long upstream keeps a request that has its answer, and one that has none.
const keepAnswered, keepPending = time.Hour, 24 * time.Hour

type signer struct {
	client    certificatesclient.CertificateSigningRequestInterface
	requests  certificateslisters.CertificateSigningRequestLister
	authority *pki.Authority
}

// New signs for Kubernetes' three built-in signer names.
func New(env controller.Env, authority *pki.Authority) controller.Controller {
	requests := env.Informers.Certificates().V1().CertificateSigningRequests()
	s := signer{env.Client.CertificatesV1().CertificateSigningRequests(), requests.Lister(), authority}
	loop := controller.NewLoop("certificates", 2, s.sync)
	controller.WatchKeys(loop, requests.Informer())
	return loop
}

func (s signer) sync(ctx context.Context, key controller.Key) (time.Time, error) {
	csr, err := s.requests.Get(key.Name)
	if err != nil {
		return time.Time{}, nil
	}
	now, due := time.Now(), removalTime(csr)
	switch {
	case !now.Before(due):
		due, err = time.Time{}, s.client.Delete(ctx, csr.Name, *metav1.NewRVDeletionPrecondition(csr.ResourceVersion))
	case awaitsSignature(csr):
		err = s.sign(ctx, csr.DeepCopy(), now)
	}
	if apierrors.IsNotFound(err) {
		return time.Time{}, nil
	}
	return due, err
}

func (s signer) sign(ctx context.Context, csr *certificatesv1.CertificateSigningRequest, now time.Time) error {
	template, err := newTemplate(csr.Spec, now)
	if err == nil {
		csr.Status.Certificate, err = s.authority.Certify(template)
	}
	if err != nil {
		csr.Status.Conditions = append(csr.Status.Conditions, certificatesv1.CertificateSigningRequestCondition{
			Type: certificatesv1.CertificateFailed, Status: corev1.ConditionTrue, Reason: "SignerValidationFailure",
			Message: err.Error(), LastUpdateTime: metav1.NewTime(now),
		})
	}
	_, err = s.client.UpdateStatus(ctx, csr, metav1.UpdateOptions{})
	return err
}

func condition(csr *certificatesv1.CertificateSigningRequest, kind certificatesv1.RequestConditionType) (since time.Time, found bool) {
	for _, c := range csr.Status.Conditions {
		if c.Type == kind {
			return c.LastUpdateTime.Time, true
		}
	}
	return time.Time{}, false
}

func awaitsSignature(csr *certificatesv1.CertificateSigningRequest) bool {
	_, approved := condition(csr, certificatesv1.CertificateApproved)
	_, failed := condition(csr, certificatesv1.CertificateFailed)
	return approved && !failed && len(csr.Status.Certificate) == 0 && rulesOf(csr.Spec.SignerName) != nil
}

func removalTime(csr *certificatesv1.CertificateSigningRequest) time.Time {
	for _, refusal := range []certificatesv1.RequestConditionType{certificatesv1.CertificateDenied, certificatesv1.CertificateFailed} {
		if since, ok := condition(csr, refusal); ok && !since.IsZero() {
			return since.Add(keepAnswered)
		}
	}
	if since, _ := condition(csr, certificatesv1.CertificateApproved); !since.IsZero() && len(csr.Status.Certificate) > 0 {
		return since.Add(keepAnswered)
	}
	return csr.CreationTimestamp.Add(keepPending)
}
