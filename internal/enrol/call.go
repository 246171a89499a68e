package enrol

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// MaxMessage bounds the body of a request and of an answer.
const MaxMessage = 256 << 10

// Refusal is a no that stays one, however often and whichever server is asked.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// trusting accepts the servers of one cluster, at whatever address.
func trusting(authority *x509.Certificate) *tls.Config {
	roots := x509.NewCertPool()
	roots.AddCert(authority)
	return &tls.Config{RootCAs: roots, ServerName: ServerName, MinVersion: tls.VersionTLS12}
}

// send makes one request on a connection of its own, past any proxy and without following redirects.
func send(ctx context.Context, config *tls.Config, method, server, path string, body []byte) (*http.Response, []byte, error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, "https://"+server+path, bytes.NewReader(body))
	if err != nil {
		return nil, nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	transport := &http.Transport{
		TLSClientConfig: config, DisableKeepAlives: true, TLSHandshakeTimeout: 15 * time.Second,
		DialContext: (&net.Dialer{Timeout: 2500 * time.Millisecond}).DialContext,
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, nil, fmt.Errorf("cannot reach the server at %s: %w", server, err)
	}
	defer response.Body.Close()
	data, err := io.ReadAll(io.LimitReader(response.Body, MaxMessage))
	if err != nil {
		return nil, nil, fmt.Errorf("read the answer of the server at %s: %w", server, err)
	}
	return response, data, nil
}

// errUnauthorized is a server's answer to a certificate that it does not accept.
const errUnauthorized = Refusal("the server does not accept this node's certificate, which may have expired; join again with a new token")

// call posts question as JSON, or gets if that is nil.
func call(ctx context.Context, config *tls.Config, server, path string, question, answer any) (err error) {
	method, body := http.MethodGet, []byte(nil)
	if question != nil {
		method = http.MethodPost
		if body, err = json.Marshal(question); err != nil {
			return err
		}
	}
	response, data, err := send(ctx, config, method, server, path, body)
	for waits := 0; err == nil && response.StatusCode == http.StatusTooManyRequests && waits < 60; waits++ {
		select {
		case <-ctx.Done():
		case <-time.After(time.Second):
		}
		response, data, err = send(ctx, config, method, server, path, body)
	}
	if err != nil {
		return err
	}
	if response.StatusCode == http.StatusOK {
		return json.Unmarshal(data, answer)
	}
	status := metav1.Status{Message: response.Status}
	_ = json.Unmarshal(data, &status) // the code alone must do for a body of another kind
	switch response.StatusCode {
	case http.StatusUnauthorized:
		return errUnauthorized
	case http.StatusForbidden, http.StatusBadRequest:
		return Refusal(status.Message)
	}
	return fmt.Errorf("the server at %s answered: %s", server, status.Message)
}

// HostPort reads a server's URL, which may leave out https:// and the usual port.
func HostPort(text string) (string, error) {
	parsed, err := url.Parse(text)
	if err != nil || parsed.Host == "" && parsed.Scheme != "https" && parsed.Scheme != "http" {
		parsed, err = url.Parse("https://" + text)
	}
	if err != nil || parsed.Scheme != "https" || parsed.Hostname() == "" || strings.ContainsAny(parsed.Hostname(), "[]") || parsed.User != nil || parsed.RawQuery != "" || len(parsed.Path) > 1 {
		return "", errors.New("the server's URL must look like https://HOST:6443")
	}
	return net.JoinHostPort(parsed.Hostname(), cmp.Or(parsed.Port(), "6443")), nil
}
