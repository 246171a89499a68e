// Package inprocess runs a control plane in the caller's process, for tests.
package inprocess

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/coracle/coracle/internal/agent/fleet"
	"github.com/coracle/coracle/internal/cluster/controlplane"
	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/network/addressing"
	"github.com/coracle/coracle/internal/pki"
)

// Cluster is a control plane on loopback. Spec may be changed before it starts.
type Cluster struct {
	Dir     spec.Dir
	Spec    *spec.Cluster
	Secrets *pki.Secrets

	// Start sets the rest. Config and Client are the administrator's.
	Config *rest.Config
	Client kubernetes.Interface
	// Stop returns once the control plane has ended, and says why if it ended by itself.
	Stop func() error
}

// New describes a cluster whose state goes under home.
func New(home string) (c *Cluster, err error) {
	const name = "test"
	c = &Cluster{
		Dir:  spec.Home(home).Cluster(name),
		Spec: &spec.Cluster{Format: spec.Format, Name: name, API: netip.AddrPortFrom(spec.Loopback(), 0), Network: addressing.Default(), Offline: true},
	}
	if c.Secrets, err = pki.NewSecrets(); err != nil {
		return nil, err
	}
	return c, os.MkdirAll(string(c.Dir), 0o700)
}

// Start returns once a pod can be created in the default namespace. After Stop
// it resumes, on the same state and address. ctx bounds only the start, but its values last.
func (c *Cluster) Start(ctx context.Context) (err error) {
	listener, err := net.Listen("tcp4", c.Spec.API.String())
	if err != nil {
		return fmt.Errorf("serve the API: %w", err)
	}
	c.Spec.API = netip.MustParseAddrPort(listener.Addr().String())
	if err := errors.Join(c.Dir.Save(c.Spec), c.connect()); err != nil {
		return errors.Join(err, listener.Close())
	}
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	alive, died := context.WithCancel(running)
	ctx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	ended := make(chan error, 1)
	go func() {
		defer died()
		defer giveUp()
		defer listener.Close() // so that a failed start fails requests too
		ended <- controlplane.Run(running, controlplane.Config{Dir: c.Dir, Cluster: c.Spec, Secrets: c.Secrets, Listeners: []net.Listener{listener}})
	}()
	c.Stop = sync.OnceValue(func() error {
		c.awaitHooks(alive)
		stop()
		return <-ended
	})
	err = Await(ctx, "the default service account", func() error {
		_, err := c.Client.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{})
		return err
	})
	if err != nil {
		return errors.Join(c.Stop(), err)
	}
	return nil
}

// awaitHooks gives the libraries' controllers their first 100 ms. One that is
// stopped before it has begun leaves its work queue's goroutines running.
func (c *Cluster) awaitHooks(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	_ = Await(ctx, "readiness", func() error { // it stops either way
		return c.Client.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error()
	})
}

func (c *Cluster) connect() (err error) {
	if c.Config, err = c.ConfigFor(pki.Administrator()); err == nil {
		c.Client, err = kubernetes.NewForConfig(c.Config)
	}
	return err
}

// ConfigFor reaches the API as id, with no rate limit.
func (c *Cluster) ConfigFor(id pki.Identity) (*rest.Config, error) {
	pair, err := c.Secrets.Cluster.Issue(id)
	return &rest.Config{
		Host:            "https://" + c.Spec.API.String(),
		TLSClientConfig: rest.TLSClientConfig{CAData: c.Secrets.Cluster.PEM.Cert, CertData: pair.Cert, KeyData: pair.Key},
		QPS:             -1,
	}, err
}

// NewRack makes a place for simulated nodes of the started cluster.
func (c *Cluster) NewRack(ctx context.Context) *fleet.Rack {
	api := rest.CopyConfig(c.Config)
	api.ContentType = runtime.ContentTypeProtobuf
	return fleet.NewRack(ctx, fleet.Config{API: api, TimeScale: c.Spec.TimeScale, OpenShift: c.Spec.OpenShift})
}

// Await asks until unmet returns nil. If ctx ends first, the error has the last answer.
func Await(ctx context.Context, what string, unmet func() error) error {
	var last error
	for pause := time.Millisecond; ; pause = min(pause+pause/4, 100*time.Millisecond) {
		err := unmet()
		if err == nil {
			return nil
		} else if last == nil || ctx.Err() == nil {
			last = err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("waiting for %s: %w: %w", what, ctx.Err(), last)
		case <-time.After(pause):
		}
	}
}
