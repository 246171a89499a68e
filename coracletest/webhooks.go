package coracletest

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strconv"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/pki"
)

// WebhookServer says how the test is to serve its webhooks. Its fields are those
// of the same names in controller-runtime's webhook.Options.
type WebhookServer struct {
	// Host and Port are a free address on loopback.
	Host string
	Port int
	// CertDir holds tls.crt and tls.key, which the cluster trusts.
	CertDir string
}

func (c *Cluster) prepareWebhookServer() (err error) {
	c.Webhook = WebhookServer{Host: spec.Loopback().String(), CertDir: filepath.Join(c.plane.Dir.Run(), "webhook")}
	if c.Webhook.Port, err = reservePort(c.Webhook.Host); err != nil {
		return fmt.Errorf("find a port for webhooks: %w", err)
	}
	pair, err := c.plane.Secrets.Cluster.Issue(pki.Identity{User: "webhook", Hosts: []string{c.Webhook.Host, "localhost"}})
	if err != nil {
		return err
	}
	return errors.Join(os.MkdirAll(c.Webhook.CertDir, 0o700),
		os.WriteFile(filepath.Join(c.Webhook.CertDir, "tls.crt"), pair.Cert, 0o600),
		os.WriteFile(filepath.Join(c.Webhook.CertDir, "tls.key"), pair.Key, 0o600))
}

// reservePort leaves a connection to a free port in TIME_WAIT. For about a minute
// the kernel then gives that port to no parallel test, but a server can still ask for it.
func reservePort(host string) (port int, err error) {
	listener, err := net.Listen("tcp4", net.JoinHostPort(host, "0"))
	if err != nil {
		return 0, err
	}
	defer listener.Close()
	client, err := net.Dial("tcp4", listener.Addr().String())
	if err != nil {
		return 0, err
	}
	defer client.Close()
	server, err := listener.Accept()
	if err != nil {
		return 0, err
	}
	return listener.Addr().(*net.TCPAddr).Port, server.Close() // the end that closes first is the one that waits
}

// installWebhooks needs no wait: the server answers a write of one only when it is in force.
func (c *Cluster) installWebhooks(ctx context.Context, configurations []object) error {
	for _, o := range configurations {
		webhooks, _ := o.Object["webhooks"].([]any) // the server refuses other shapes
		for _, webhook := range webhooks {
			if fields, ok := webhook.(map[string]any); ok {
				if err := c.redirect(fields, "clientConfig"); err != nil {
					return fmt.Errorf("%s: %w", o.place, err)
				}
			}
		}
		if err := c.create(ctx, o); err != nil {
			return err
		}
	}
	return nil
}

// redirect points the client configuration at a path in fields to the test's server.
func (c *Cluster) redirect(fields map[string]any, at ...string) error {
	config, _, err := unstructured.NestedMap(fields, at...)
	if err != nil {
		return err
	}
	path, _, err := unstructured.NestedString(config, "service", "path")
	if err != nil {
		return err
	}
	if address, ok := config["url"].(string); ok {
		parsed, err := url.Parse(address)
		if err != nil {
			return err
		}
		path = parsed.Path
	}
	local := url.URL{Scheme: "https", Host: net.JoinHostPort(c.Webhook.Host, strconv.Itoa(c.Webhook.Port)), Path: path}
	return unstructured.SetNestedMap(fields, map[string]any{
		"url": local.String(), "caBundle": base64.StdEncoding.EncodeToString(c.plane.Secrets.Cluster.PEM.Cert),
	}, at...)
}
