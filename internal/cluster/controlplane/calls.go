package controlplane

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"path"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/coracle/coracle/internal/api/connect"
	"github.com/coracle/coracle/internal/controller"
	"github.com/coracle/coracle/internal/pki"
)

// asAdministrator calls the cluster's other servers and its agents. Without a serverName, it expects the host that it dials.
func asAdministrator(authority *pki.Authority, serverName string) (*pki.Transport, error) {
	certificate, err := authority.Renewing(pki.Identity{User: "system:coracle:server", Groups: []string{"system:masters"}})
	if err != nil {
		return nil, err
	}
	return certificate.Transport(&http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: authority.Pool(), ServerName: serverName}, TLSHandshakeTimeout: 10 * time.Second,
		DialContext: (&net.Dialer{Timeout: 5 * time.Second}).DialContext, IdleConnTimeout: 30 * time.Second,
	}), nil
}

// removeThroughAgent has a joined node remove a volume's directory. One that has left the cluster keeps its files.
func removeThroughAgent(env controller.Env, agents http.RoundTripper) func(context.Context, string, string) error {
	nodes := env.Informers.Core().V1().Nodes().Lister()
	return func(ctx context.Context, name, dir string) error {
		node, err := nodes.Get(name)
		if apierrors.IsNotFound(err) {
			return nil
		} else if err != nil {
			return err
		}
		agent, err := connect.AgentURL(node)
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
		defer cancel()
		if err := exchange(ctx, agents, http.MethodDelete, agent.String()+"/volumes/"+url.PathEscape(path.Base(dir)), nil); err != nil {
			return fmt.Errorf("have node %s remove %s: %w", name, dir, err)
		}
		return nil
	}
}

// exchange makes a request whose answer says only whether it succeeded.
func exchange(ctx context.Context, transport http.RoundTripper, method, target string, body io.Reader) error {
	request, err := http.NewRequestWithContext(ctx, method, target, body)
	if err != nil {
		return err
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(io.LimitReader(response.Body, 1<<10))
	if response.StatusCode >= http.StatusMultipleChoices {
		return errors.Join(fmt.Errorf("%s: %q", response.Status, text), err)
	}
	return nil
}
