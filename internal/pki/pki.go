// Package pki makes a cluster's certificates. Every key is ECDSA P-256, which
// takes microseconds to generate where RSA takes hundreds of milliseconds.
package pki

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"time"
)

const (
	authorityLife = 10 * 365 * 24 * time.Hour
	leafLife      = 365 * 24 * time.Hour
	// backdate lets a machine whose clock is a little behind accept a new certificate.
	backdate = 5 * time.Minute
)

// Pair is a certificate and its key, as PEM.
type Pair struct {
	Cert []byte `json:"cert"`
	Key  []byte `json:"key"`
}

// TLS parses the pair.
func (p Pair) TLS() (tls.Certificate, error) { return tls.X509KeyPair(p.Cert, p.Key) }

// SameKey says whether two certificates, as PEM, are for one key.
func SameKey(a, b []byte) bool {
	key := func(data []byte) []byte {
		if block, _ := pem.Decode(data); block != nil {
			if cert, err := x509.ParseCertificate(block.Bytes); err == nil {
				return cert.RawSubjectPublicKeyInfo
			}
		}
		return nil
	}
	first := key(a)
	return first != nil && bytes.Equal(first, key(b))
}

// Authority signs certificates.
type Authority struct {
	PEM  Pair
	Cert *x509.Certificate
	Key  *ecdsa.PrivateKey
}

// Identity says whom a certificate is for.
type Identity struct {
	User   string
	Groups []string
	// Hosts are the names and addresses of a server. Without any, the
	// certificate is for a client alone.
	Hosts []string
}

// Administrator has every right, under the name that kubeadm gives that user.
func Administrator() Identity {
	return Identity{User: "kubernetes-admin", Groups: []string{"system:masters"}}
}

// NewAuthority makes a self-signed authority.
func NewAuthority(name string) (*Authority, error) {
	pair, err := sign(&x509.Certificate{
		Subject:               pkix.Name{CommonName: name},
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
		IsCA:                  true,
		BasicConstraintsValid: true,
	}, authorityLife, nil)
	if err != nil {
		return nil, fmt.Errorf("make authority %s: %w", name, err)
	}
	return LoadAuthority(pair)
}

// LoadAuthority parses an authority that NewAuthority made.
func LoadAuthority(pair Pair) (*Authority, error) {
	parsed, err := pair.TLS()
	if err != nil {
		return nil, fmt.Errorf("read authority: %w", err)
	}
	key, ok := parsed.PrivateKey.(*ecdsa.PrivateKey)
	if !ok {
		return nil, errors.New("read authority: its key is not ECDSA")
	}
	return &Authority{PEM: pair, Cert: parsed.Leaf, Key: key}, nil
}

// extended certifies the authority's key afresh, so what it has signed stays good.
func (a *Authority) extended(now time.Time) (*Authority, error) {
	template := *a.Cert
	template.SerialNumber, template.NotBefore, template.NotAfter = nil, now.Add(-backdate), now.Add(authorityLife)
	cert, err := x509.CreateCertificate(rand.Reader, &template, &template, a.Key.Public(), a.Key)
	if err != nil {
		return nil, fmt.Errorf("renew authority %s: %w", a.Cert.Subject.CommonName, err)
	}
	return LoadAuthority(Pair{Cert: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), Key: a.PEM.Key})
}

// Pool trusts this authority alone.
func (a *Authority) Pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(a.Cert)
	return pool
}

// Issue makes a key and a certificate that lasts a year.
func (a *Authority) Issue(id Identity) (Pair, error) { return a.issue(id, leafLife) }

// IssueLasting is Issue for a holder that cannot renew. The certificate lasts as long as the authority.
func (a *Authority) IssueLasting(id Identity) (Pair, error) { return a.issue(id, authorityLife) }

func (a *Authority) issue(id Identity, life time.Duration) (Pair, error) {
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: id.User, Organization: id.Groups},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	if len(id.Hosts) > 0 {
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
	}
	for _, host := range id.Hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	pair, err := sign(template, life, a)
	if err != nil {
		return Pair{}, fmt.Errorf("issue a certificate for %s: %w", id.User, err)
	}
	return pair, nil
}

// NewKey makes a private key.
func NewKey() (*ecdsa.PrivateKey, error) { return ecdsa.GenerateKey(elliptic.P256(), rand.Reader) }

// sign makes a key and has issuer certify it, or the key itself if issuer is nil.
func sign(template *x509.Certificate, life time.Duration, issuer *Authority) (Pair, error) {
	key, err := NewKey()
	if err != nil {
		return Pair{}, err
	}
	if issuer == nil {
		issuer = &Authority{Cert: template, Key: key}
	}
	now := time.Now()
	template.NotBefore, template.NotAfter = now.Add(-backdate), now.Add(life)
	cert, err := x509.CreateCertificate(rand.Reader, template, issuer.Cert, key.Public(), issuer.Key)
	if err != nil {
		return Pair{}, err
	}
	keyDER, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		return Pair{}, err
	}
	return Pair{
		Cert: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}),
		Key:  pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: keyDER}),
	}, nil
}
