package enrol

import (
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/coracle/coracle/internal/atomicfile"
	"github.com/coracle/coracle/internal/pki"
	"github.com/coracle/coracle/internal/stateformat"
)

const (
	format      = 1
	stateFile   = "enrolment.json"
	machineFile = "machine-secret"
)

var errDamaged = errors.New("is damaged")

// state is one file, so that no crash parts a key from its certificates.
type state struct {
	Format int `json:"format"`
	// Entry is the HOST:PORT that the machine joined by, which may be a load balancer.
	Entry string `json:"entry"`
	// Authority is in DER, and Key in PEM.
	Authority []byte `json:"authority"`
	Key       []byte `json:"key"`
	Answer
	// Former are servers that were live once, and may be again when the others are not.
	Former []string `json:"former,omitempty"`
}

func (s state) client() pki.Pair  { return pki.Pair{Cert: s.ClientCertificate, Key: s.Key} }
func (s state) serving() pki.Pair { return pki.Pair{Cert: s.ServingCertificate, Key: s.Key} }

func (s state) save(dir string) error {
	if _, err := s.client().TLS(); err != nil {
		return fmt.Errorf("read the certificate that the server sent: %w", err)
	}
	data, err := json.MarshalIndent(s, "", "  ")
	if err != nil {
		return err
	}
	return atomicfile.Write(filepath.Join(dir, stateFile), append(data, '\n'), 0o600)
}

func load(dir string) (s state, err error) {
	path := filepath.Join(dir, stateFile)
	data, err := os.ReadFile(path)
	if err != nil {
		return s, err
	}
	if err = json.Unmarshal(data, &s); s.Format > format {
		return s, stateformat.Newer(path, s.Format, format)
	}
	return s, damaged(dir, err)
}

func damaged(dir string, cause error) error {
	if cause == nil {
		return nil
	}
	return fmt.Errorf("%s %w: %w; join again with a token", filepath.Join(dir, stateFile), errDamaged, cause)
}

// machineSecret is on disk before a server hears of it, so a join that is cut short can be repeated.
func machineSecret(dir string) (string, error) {
	path := filepath.Join(dir, machineFile)
	data, err := os.ReadFile(path)
	if secret := strings.TrimSpace(string(data)); secret != "" || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return secret, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	secret := rand.Text()
	return secret, atomicfile.Write(path, []byte(secret+"\n"), 0o600)
}

// newKey makes a private key, and the request that proves to a server that the machine has it.
func newKey() (key, request []byte, err error) {
	private, err := pki.NewKey()
	if err != nil {
		return nil, nil, err
	}
	if key, err = x509.MarshalECPrivateKey(private); err != nil {
		return nil, nil, err
	}
	request, err = x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, private)
	return pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: key}), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: request}), err
}
