package server

import (
	"crypto/tls"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/coracle/coracle/internal/limit/limittest"
	"github.com/coracle/coracle/internal/pki"
)

func TestConnectionsAndRequestsPastTheLimitAreRefused(t *testing.T) {
	authority := must(pki.NewAuthority("ours"))(t)
	entered, finish := make(chan struct{}), make(chan struct{})
	s := must(New(Config{
		Node: "node-a", Pods: noPods{}, ClientCAs: authority.Pool(), Certificate: must(authority.Renewing(pki.Identity{Hosts: []string{"127.0.0.1"}}))(t),
		Client:  must(kubernetes.NewForConfig(&rest.Config{Host: "127.0.0.1:1"}))(t), // an administrator needs no review
		Configz: func() any { entered <- struct{}{}; return <-finish },
	}))(t)

	admin := httptest.NewRequest(http.MethodGet, "https://node-a/configz", nil)
	pair := must(authority.Issue(pki.Identity{User: "admin", Groups: []string{"system:masters"}}))(t)
	admin.TLS.PeerCertificates = append(admin.TLS.PeerCertificates, must(pair.TLS())(t).Leaf)
	var open sync.WaitGroup
	for range maxOpen {
		open.Go(func() { s.handler.ServeHTTP(httptest.NewRecorder(), admin.Clone(t.Context())) })
		<-entered
	}
	refused := httptest.NewRecorder()
	if s.handler.ServeHTTP(refused, httptest.NewRequest(http.MethodGet, "/pods", nil)); refused.Code != http.StatusTooManyRequests {
		t.Errorf("a request past the limit got %d", refused.Code)
	}
	close(finish)
	open.Wait()

	listener, served := must(net.Listen("tcp", "127.0.0.1:0"))(t), make(chan error)
	go func() { served <- s.Serve(t.Context(), listener) }()
	t.Cleanup(func() { must(0, <-served)(t) })
	address := listener.Addr().String()
	limittest.Connections(t, maxOpen, func() (net.Conn, error) { return net.Dial("tcp", address) }, func() error {
		conn, err := tls.Dial("tcp", address, &tls.Config{RootCAs: authority.Pool()})
		if err != nil {
			return err
		}
		return conn.Close()
	})
}
