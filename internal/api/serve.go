package api

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"log"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/coracle/coracle/internal/api/express"
	"github.com/coracle/coracle/internal/pki"
)

// servingTLS issues the server's certificate. Clients' certificates are
// verified later, so that a bad one gets a 401 and not a broken handshake.
func servingTLS(config Config) (*tls.Config, error) {
	certificate, err := config.Secrets.Cluster.Renewing(pki.Identity{User: "kube-apiserver", Hosts: slices.Concat(config.Hosts, []string{
		"localhost", "127.0.0.1", "::1", config.Address.Addr().String(), config.Services.Masked().Addr().Next().String(),
		"kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local",
	})})
	if err != nil {
		return nil, err
	}
	return &tls.Config{
		// A machine that joins finds the authority in the chain, by its token's pin.
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			chained := *certificate.Current()
			chained.Certificate = [][]byte{chained.Certificate[0], config.Secrets.Cluster.Cert.Raw}
			return &chained, nil
		},
		ClientAuth: tls.RequestClientCert,
		ClientCAs:  config.Secrets.Cluster.Pool(),
		MinVersion: tls.VersionTLS12,
		NextProtos: []string{"h2", "http/1.1"},
	}, nil
}

// newHTTPServer ends its requests, watches and streams too, when ctx does.
func newHTTPServer(ctx context.Context, handler http.Handler) *http.Server {
	return &http.Server{
		Handler:           handler,
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: 32 * time.Second,
		IdleTimeout:       90 * time.Second,
		HTTP2:             &http.HTTP2Config{MaxConcurrentStreams: 1000},
		ErrorLog:          log.New(logWriter{klog.FromContext(ctx).V(2)}, "", 0),
	}
}

// logWriter takes net/http's complaints, which are mostly of clients that hung up.
type logWriter struct{ logger klog.Logger }

func (w logWriter) Write(line []byte) (int, error) {
	w.logger.Info(string(line))
	return len(line), nil
}

// pipeListener connects clients in this process to the server without a socket or TLS.
type pipeListener struct {
	connections chan net.Conn
	closed      chan struct{}
	close       func()
	transport   http.Transport
	// shortcut is set once the server is assembled.
	shortcut atomic.Pointer[express.Shortcut]
}

func newPipeListener() *pipeListener {
	l := &pipeListener{connections: make(chan net.Conn), closed: make(chan struct{})}
	l.close = sync.OnceFunc(func() { close(l.closed) })
	l.transport = http.Transport{DialContext: l.dial, DisableCompression: true, MaxIdleConnsPerHost: 32}
	return l
}

// RoundTrip spares the busiest writes even the pipe.
func (l *pipeListener) RoundTrip(r *http.Request) (*http.Response, error) {
	if shortcut := l.shortcut.Load(); shortcut != nil {
		if response, taken, err := shortcut.Try(r); taken {
			return response, err
		}
	}
	return l.transport.RoundTrip(r)
}

// WrappedRoundTripper lets client-go find the dialer, for requests that upgrade their connection.
func (l *pipeListener) WrappedRoundTripper() http.RoundTripper { return &l.transport }

// clientConfig has every right, by a token that the library learns from it.
func (l *pipeListener) clientConfig() *rest.Config {
	return &rest.Config{
		Host:           "http://kubernetes.default.svc",
		BearerToken:    rand.Text(),
		Transport:      l,
		ContentConfig:  rest.ContentConfig{ContentType: runtime.ContentTypeProtobuf},
		QPS:            -1,
		WarningHandler: rest.NoWarnings{},
	}
}

func (l *pipeListener) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	client, server := net.Pipe()
	select {
	case l.connections <- server:
		return client, nil
	case <-l.closed:
		return nil, net.ErrClosed
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.connections:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error {
	l.close()
	return nil
}

func (*pipeListener) Addr() net.Addr { return &net.UnixAddr{Net: "pipe", Name: "pipe"} }
