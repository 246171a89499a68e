package server

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/klog/v2"

	"github.com/coracle/coracle/internal/atomicfile"
	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/enrol"
	"github.com/coracle/coracle/internal/pki"
)

// writeKubeconfig replaces the administrator's kubeconfig. The user's own is not a daemon's to change.
func writeKubeconfig(dir spec.Dir, described *spec.Cluster, authority *pki.Authority) error {
	pair, err := authority.Issue(pki.Administrator())
	if err != nil {
		return err
	}
	name := "coracle-" + dir.Name()
	data, err := clientcmd.Write(clientcmdapi.Config{
		CurrentContext: name,
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: described.URL(), CertificateAuthorityData: authority.PEM.Cert}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {ClientCertificateData: pair.Cert, ClientKeyData: pair.Key}},
	})
	if err != nil {
		return err
	}
	return atomicfile.Write(dir.Kubeconfig(), data, 0o600)
}

// renewKubeconfig keeps its certificate, which lasts a year, no more than a month old.
func (s *Server) renewKubeconfig(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(30 * 24 * time.Hour):
		}
		if err := writeKubeconfig(s.dir, s.Described, s.charter.Secrets.Cluster); err != nil {
			klog.FromContext(ctx).Error(err, "Could not renew the administrator's kubeconfig")
		}
	}
}

// Admin is the administrator's way to a running server.
type Admin struct {
	kubernetes.Interface
	Config    *rest.Config
	Authority *x509.Certificate
}

// Connect uses the kubeconfig that the server of dir wrote.
func Connect(dir spec.Dir) (a Admin, err error) {
	if a.Config, err = clientcmd.BuildConfigFromFlags("", dir.Kubeconfig()); err != nil {
		return a, fmt.Errorf("read the server's kubeconfig, which it writes when it starts: %w", err)
	}
	authorities, err := certutil.ParseCertsPEM(a.Config.CAData)
	if err != nil {
		return a, fmt.Errorf("read the authority in %s: %w", dir.Kubeconfig(), err)
	}
	a.Authority, a.Config.Proxy, a.Config.QPS = authorities[0], http.ProxyURL(nil), -1
	a.Interface, err = kubernetes.NewForConfig(a.Config)
	return a, err
}

// LiveServers gives each as HOST:PORT.
func (a Admin) LiveServers(ctx context.Context) ([]string, error) {
	var list enrol.ServerList
	data, err := a.CoreV1().RESTClient().Get().AbsPath(enrol.ServersPath).DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(data, &list)
	}
	return list.Servers, err
}
