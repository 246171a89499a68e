package pki

import (
	"crypto/ecdsa"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"time"
)

// Secrets are the long-lived keys of one cluster. Every other certificate is
// issued from them when a process starts, so none needs to be stored.
type Secrets struct {
	// Cluster certifies the API server, the agents and the users.
	Cluster *Authority
	// FrontProxy certifies the API server to aggregated API servers.
	FrontProxy *Authority
	// ServiceAccount signs service account tokens.
	ServiceAccount *ecdsa.PrivateKey
}

type storedSecrets struct {
	Cluster        Pair   `json:"cluster"`
	FrontProxy     Pair   `json:"frontProxy"`
	ServiceAccount []byte `json:"serviceAccount"`
}

// NewSecrets makes the keys of a new cluster.
func NewSecrets() (s *Secrets, err error) {
	s = &Secrets{}
	if s.Cluster, err = NewAuthority("kubernetes"); err != nil {
		return nil, err
	}
	if s.FrontProxy, err = NewAuthority("front-proxy-ca"); err != nil {
		return nil, err
	}
	if s.ServiceAccount, err = NewKey(); err != nil {
		return nil, fmt.Errorf("make the service account key: %w", err)
	}
	return s, nil
}

// Renew extends the authorities that are Due, and says whether there were any.
func (s *Secrets) Renew(now time.Time) (renewed bool, err error) {
	for _, authority := range []*Authority{s.Cluster, s.FrontProxy} {
		if !Due(authority.Cert, now) {
			continue
		}
		extended, err := authority.extended(now)
		if err != nil {
			return false, err
		}
		*authority, renewed = *extended, true
	}
	return renewed, nil
}

// MarshalJSON gives the stored form.
func (s *Secrets) MarshalJSON() ([]byte, error) {
	key, err := x509.MarshalECPrivateKey(s.ServiceAccount)
	if err != nil {
		return nil, err
	}
	return json.Marshal(storedSecrets{Cluster: s.Cluster.PEM, FrontProxy: s.FrontProxy.PEM, ServiceAccount: key})
}

// UnmarshalJSON reads the stored form.
func (s *Secrets) UnmarshalJSON(data []byte) (err error) {
	var stored storedSecrets
	if err = json.Unmarshal(data, &stored); err != nil {
		return err
	}
	if s.Cluster, err = LoadAuthority(stored.Cluster); err != nil {
		return err
	}
	if s.FrontProxy, err = LoadAuthority(stored.FrontProxy); err != nil {
		return err
	}
	s.ServiceAccount, err = x509.ParseECPrivateKey(stored.ServiceAccount)
	return err
}
