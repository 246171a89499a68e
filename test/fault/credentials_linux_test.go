package fault

import (
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/coracle/coracle/internal/cluster/kubeconfig"
	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/pki"
	"github.com/coracle/coracle/internal/testenv"
	"github.com/coracle/coracle/test/rig"
)

const year = 365 * 24 * time.Hour

// aged is the pair as it would be had it been issued a while ago.
func aged(t *testing.T, pair pki.Pair, by time.Duration, issuer *pki.Authority) pki.Pair {
	cert := must(pair.TLS())(t).Leaf
	cert.NotBefore, cert.NotAfter = cert.NotBefore.Add(-by), cert.NotAfter.Add(-by)
	der := must(x509.CreateCertificate(rand.Reader, cert, issuer.Cert, cert.PublicKey, issuer.Key))(t)
	return pki.Pair{Cert: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), Key: pair.Key}
}

func TestCertificatesAreRenewed(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, "--nodes", "1")
	secrets, context := must(c.Dir().Secrets())(t), "coracle-"+c.Name
	files := []string{c.UserKubeconfig(), c.Dir().Kubeconfig()}
	age := func(by time.Duration) {
		for _, file := range files {
			entry, _ := kubeconfig.Find(file, context)
			old := aged(t, pki.Pair{Cert: entry.Cert, Key: entry.Key}, by, secrets.Cluster)
			check(t, kubeconfig.Renew(file, kubeconfig.Entry{Name: context, Cert: old.Cert, Key: old.Key}))
		}
	}
	awaitRenewal := func() {
		for _, file := range files {
			testenv.Eventually(t, file+" has a new certificate", func() error {
				entry, _ := kubeconfig.Find(file, context)
				expiry := must(pki.Pair{Cert: entry.Cert, Key: entry.Key}.TLS())(t).Leaf.NotAfter
				return unless(time.Until(expiry) > year*9/10, "it expires at %v", expiry)
			})
			c.Run(t, "kubectl", "--kubeconfig", file, "--context", context, "get", "nodes")
		}
	}

	// A cluster that has run for most of a year. The host process looks as it starts, and then every minute.
	c.Run(t, "kubectl", "--kubeconfig", c.UserKubeconfig(), "config", "unset", "current-context")
	age(year * 3 / 4)
	kill(t, c, spec.Host, "")
	awaitRenewal()
	if text := string(must(os.ReadFile(c.UserKubeconfig()))(t)); strings.Contains(text, "current-context: "+context) {
		t.Error("a renewal changed the user's current context")
	}

	// A cluster that was stopped until even its authorities had expired.
	c.Run(t, "coracle", "down")
	age(11 * year)
	for _, authority := range []*pki.Authority{secrets.Cluster, secrets.FrontProxy} {
		authority.PEM = aged(t, authority.PEM, 11*year, authority)
	}
	check(t, c.Dir().SaveSecrets(secrets))
	c.Up(t)
	awaitRenewal()
	if now := must(c.Dir().Secrets())(t); time.Until(now.FrontProxy.Cert.NotAfter) < 9*year || !pki.SameKey(now.Cluster.PEM.Cert, secrets.Cluster.PEM.Cert) {
		t.Errorf("the authorities should have their old keys and ten more years; one ends at %v", now.FrontProxy.Cert.NotAfter)
	}
}

func TestClustersOfOneNameInTwoHomesDoNotTakeEachOthersContext(t *testing.T) {
	t.Parallel()
	first := rig.Start(t, "--simulated-only")
	second := rig.NewIn(t, t.TempDir())
	second.Name = first.Name
	if out := must(second.Command("coracle", "up", "--simulated-only").CombinedOutput())(t); !strings.Contains(string(out), "belonged to another cluster") {
		t.Errorf("up took the context over, and said only:\n%s", out)
	}
	first.Run(t, "coracle", "delete")
	second.Run(t, "kubectl", "--kubeconfig", second.UserKubeconfig(), "get", "nodes")
	second.Run(t, "coracle", "delete")
	if _, found := kubeconfig.Find(second.UserKubeconfig(), "coracle-"+second.Name); found {
		t.Error("the context outlived its cluster")
	}
}
