package server

import (
	"testing"

	"github.com/coracle/coracle/internal/pki"
	"github.com/coracle/coracle/internal/textfile/savedas"
)

func TestEveryWayToSaveEtcdsTLSFilesWorks(t *testing.T) {
	authority, err := pki.NewAuthority("etcd")
	if err != nil {
		t.Fatal(err)
	}
	pair, err := authority.Issue(pki.Identity{User: "client"})
	if err != nil {
		t.Fatal(err)
	}
	// openssl and cfssl leave notes before the PEM block.
	certs, keys := savedas.Text(t, "subject=CN = client\n"+string(pair.Cert)), savedas.Text(t, string(pair.Key))
	for form, ca := range savedas.Text(t, string(authority.PEM.Cert)) {
		config, err := Etcd{CAFile: savedas.File(t, ca), CertFile: savedas.File(t, certs[form]), KeyFile: savedas.File(t, keys[form])}.tls()
		if err != nil {
			t.Errorf("%s: %v", form, err)
			continue
		}
		if client, err := config.GetClientCertificate(nil); err != nil || client.Leaf.Subject.CommonName != "client" || !config.RootCAs.Equal(authority.Pool()) {
			t.Errorf("%s: got other certificates, or %v", form, err)
		}
	}
}
