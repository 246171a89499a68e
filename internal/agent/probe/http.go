package probe

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
)

const maxRedirects = 10

func (p Prober) get(ctx context.Context, target Target, action *v1.HTTPGetAction, timeout time.Duration) Result {
	request, err := p.request(ctx, target, action)
	if err != nil {
		return unknown(err)
	}
	client := http.Client{
		Timeout:       timeout,
		CheckRedirect: stayOnHost,
		Transport: &http.Transport{
			DialContext: dial,
			// Kubernetes defines an HTTPS probe as one that checks no certificate.
			TLSClientConfig:    &tls.Config{InsecureSkipVerify: true},
			ForceAttemptHTTP2:  true,
			DisableKeepAlives:  true,
			DisableCompression: true,
		},
	}
	defer client.CloseIdleConnections()
	response, err := client.Do(request)
	if err != nil {
		return failure("%v", err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxOutput))
	switch code := response.StatusCode; {
	case target.Type == "":
		// Any answer at all satisfies a hook.
		return Result{Outcome: Success}
	case err != nil:
		return unknown(err)
	case code < http.StatusOK || code >= http.StatusBadRequest:
		return failure("HTTP probe failed with statuscode: %d", code)
	case code >= http.StatusMultipleChoices:
		return Result{Outcome: Warning, Output: "Probe terminated redirects, Response body: " + string(body)}
	}
	return Result{Outcome: Success}
}

func (p Prober) request(ctx context.Context, target Target, action *v1.HTTPGetAction) (*http.Request, error) {
	address, err := target.address(action.Host, action.Port)
	if err != nil {
		return nil, err
	}
	// The path may hold a query.
	link, err := url.Parse(action.Path)
	if err != nil {
		link = &url.URL{Path: action.Path}
	}
	link.Scheme, link.Host = "http", address
	if action.Scheme != "" {
		link.Scheme = strings.ToLower(string(action.Scheme))
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, link.String(), nil)
	if err != nil {
		return nil, err
	}
	header := request.Header
	for _, field := range action.HTTPHeaders {
		header.Add(field.Name, field.Value)
	}
	if header.Values("User-Agent") == nil {
		agent := p.UserAgent
		if target.Type == "" {
			agent = strings.Replace(agent, "probe", "lifecycle", 1)
		}
		header.Set("User-Agent", agent)
	}
	if header.Values("Accept") == nil {
		header.Set("Accept", "*/*")
	} else if header.Get("Accept") == "" {
		header.Del("Accept")
	}
	request.Host = header.Get("Host")
	return request, nil
}

// stayOnHost follows a redirect only to the host that was probed.
func stayOnHost(next *http.Request, earlier []*http.Request) error {
	if next.URL.Hostname() != earlier[0].URL.Hostname() {
		return http.ErrUseLastResponse
	}
	if len(earlier) >= maxRedirects {
		return errors.New("stopped after 10 redirects")
	}
	return nil
}
