package server

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/coracle/coracle/internal/api/store"
	"github.com/coracle/coracle/internal/textfile"
	"github.com/coracle/coracle/internal/timescale"
)

// Options are the flags of `coracle server`.
type Options struct {
	Listen netip.AddrPort
	// Advertise defaults to the address of Listen.
	Advertise netip.Addr
	Hosts     []string
	Etcd      Etcd
	// Pods, Services and TimeScale are fixed by a cluster's first server. Left zero, they are the cluster's, or the default.
	Pods, Services netip.Prefix
	TimeScale      timescale.Scale
	// NodeCertificateLife defaults to a year.
	NodeCertificateLife time.Duration
}

// Etcd is an external etcd cluster, or the embedded one if it has no endpoints.
type Etcd struct {
	Endpoints                 []string
	CAFile, CertFile, KeyFile string
	// Patience is how long to wait for it at the start.
	Patience time.Duration
}

// complete fills in the defaults, and refuses what cannot work.
func (o *Options) complete() error {
	listen := o.Listen.Addr()
	o.Advertise, o.NodeCertificateLife = cmp.Or(o.Advertise, listen), cmp.Or(o.NodeCertificateLife, 365*24*time.Hour)
	switch {
	case !listen.Is4() && !listen.IsUnspecified():
		return fmt.Errorf("--listen %s is not IPv4, the only family that Coracle's network carries", o.Listen)
	case o.Advertise.IsUnspecified():
		return fmt.Errorf("--listen %s takes every address, so say which the other machines use, with --advertise IP", o.Listen)
	case !o.Advertise.Is4() || !o.Advertise.IsGlobalUnicast() && !o.Advertise.IsLoopback():
		return fmt.Errorf("--advertise %s is not an IPv4 address that other machines can reach", o.Advertise)
	case listen.IsLoopback() && o.Advertise != listen:
		return fmt.Errorf("nothing would reach this server at --advertise %s, since it listens on loopback; add --listen %[1]s:%d", o.Advertise, o.Listen.Port())
	case o.NodeCertificateLife < time.Minute:
		return fmt.Errorf("--node-certificate-life is at least a minute, not %s", o.NodeCertificateLife)
	}
	for i, host := range o.Hosts {
		o.Hosts[i] = strings.ToLower(strings.TrimSpace(host))
		if address, err := netip.ParseAddr(o.Hosts[i]); (err != nil || address.Zone() != "") && len(validation.IsDNS1123Subdomain(o.Hosts[i])) > 0 {
			return fmt.Errorf("--tls-san takes a host name or an IP address, not %.80q", host)
		}
	}
	return nil
}

// remote checks the endpoints and reads the TLS files.
func (e Etcd) remote() (remote store.Remote, err error) {
	hasFiles := e.CAFile != "" || e.CertFile != "" || e.KeyFile != ""
	remote.Patience = e.Patience
	for _, endpoint := range e.Endpoints {
		parsed, err := url.Parse(strings.TrimSpace(endpoint))
		if err != nil || parsed.Scheme != "https" && parsed.Scheme != "http" || parsed.Hostname() == "" || parsed.Port() == "" || len(parsed.Path) > 1 || parsed.User != nil {
			return remote, fmt.Errorf("--etcd-endpoints takes URLs such as https://10.0.0.1:2379, not %.80q", endpoint)
		}
		address, _ := netip.ParseAddr(parsed.Hostname()) // not valid for a name
		switch {
		case parsed.Scheme == "https" && (e.CAFile == "" || e.CertFile == "" || e.KeyFile == ""):
			return remote, fmt.Errorf("%s needs --etcd-cafile, --etcd-certfile and --etcd-keyfile, all three", parsed)
		case parsed.Scheme == "http" && hasFiles:
			return remote, fmt.Errorf("%s would not use the TLS files; write https://", parsed)
		case parsed.Scheme == "http" && !address.IsLoopback() && parsed.Hostname() != "localhost":
			return remote, fmt.Errorf("etcd holds the cluster's keys, so %s, which is beyond loopback, needs https:// and the TLS files", parsed)
		}
		remote.Endpoints = append(remote.Endpoints, parsed.Scheme+"://"+parsed.Host)
	}
	if hasFiles && len(e.Endpoints) == 0 {
		return remote, errors.New("the embedded etcd has no use for --etcd-cafile, --etcd-certfile and --etcd-keyfile; add --etcd-endpoints")
	}
	if hasFiles {
		remote.TLS, err = e.tls()
	}
	return remote, err
}

// tls reads the certificate again for each connection, so that a renewed one needs no restart.
func (e Etcd) tls() (*tls.Config, error) {
	authority, err := textfile.Read(e.CAFile)
	if err != nil {
		return nil, fmt.Errorf("--etcd-cafile: %w", err)
	}
	config := &tls.Config{RootCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS12, GetClientCertificate: e.certificate}
	if !config.RootCAs.AppendCertsFromPEM(authority) {
		return nil, fmt.Errorf("--etcd-cafile: %s holds no certificate in PEM", e.CAFile)
	}
	_, err = e.certificate(nil)
	return config, err
}

func (e Etcd) certificate(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
	cert, err := textfile.Read(e.CertFile)
	if err != nil {
		return nil, fmt.Errorf("--etcd-certfile: %w", err)
	}
	key, err := textfile.Read(e.KeyFile)
	if err != nil {
		return nil, fmt.Errorf("--etcd-keyfile: %w", err)
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return nil, fmt.Errorf("--etcd-certfile %s and --etcd-keyfile %s are no pair: %w", e.CertFile, e.KeyFile, err)
	}
	return &pair, nil
}
