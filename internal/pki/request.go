package pki

import (
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
)

// ParseRequest reads a certificate request in PEM. It does not check the signature.
func ParseRequest(data []byte) (*x509.CertificateRequest, error) {
	block, _ := pem.Decode(data)
	if block == nil || block.Type != "CERTIFICATE REQUEST" {
		return nil, errors.New("PEM block type must be CERTIFICATE REQUEST")
	}
	return x509.ParseCertificateRequest(block.Bytes)
}

// Certify signs a certificate for somebody else's key, which is the template's
// PublicKey, and returns it as PEM. It lasts no longer than the authority does.
func (a *Authority) Certify(template *x509.Certificate) ([]byte, error) {
	if template.NotAfter.After(a.Cert.NotAfter) {
		template.NotAfter = a.Cert.NotAfter
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, a.Cert, template.PublicKey, a.Key)
	if err != nil {
		return nil, err
	}
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), nil
}
