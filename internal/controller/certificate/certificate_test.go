package certificate

import (
	"testing"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestRemovalTime(t *testing.T) {
	created := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for _, test := range []struct {
		answer      certificatesv1.RequestConditionType
		certificate string
		want        time.Duration
	}{
		{"", "", 24 * time.Hour},
		{certificatesv1.CertificateApproved, "", 24 * time.Hour},
		{certificatesv1.CertificateApproved, "issued", 61 * time.Minute},
		{certificatesv1.CertificateDenied, "", 61 * time.Minute},
		{certificatesv1.CertificateFailed, "", 61 * time.Minute},
	} {
		csr := &certificatesv1.CertificateSigningRequest{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(created)}}
		csr.Status.Certificate = []byte(test.certificate)
		csr.Status.Conditions = []certificatesv1.CertificateSigningRequestCondition{{Type: test.answer, LastUpdateTime: metav1.NewTime(created.Add(time.Minute))}}
		if got := removalTime(csr).Sub(created); got != test.want {
			t.Errorf("%q with certificate %q goes after %v, want %v", test.answer, test.certificate, got, test.want)
		}
	}
}
