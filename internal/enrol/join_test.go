package enrol

import (
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coracle/coracle/internal/pki"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// pretender has a certificate from issuer for host, shows the authority shown after it, and counts what is posted to it.
func pretender(t *testing.T, issuer, shown *pki.Authority, host string, skew time.Duration) (url string, posts *atomic.Int32) {
	posts = new(atomic.Int32)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Date", time.Now().Add(skew).UTC().Format(http.TimeFormat))
		if r.Method == http.MethodPost {
			posts.Add(1)
			http.Error(w, `{"message": "heard"}`, http.StatusForbidden)
		}
	}))
	cert := must(must(issuer.Issue(pki.Identity{User: "server", Hosts: []string{host}})).TLS())
	cert.Certificate = append(cert.Certificate, shown.Cert.Raw)
	server.TLS, server.Config.ErrorLog = &tls.Config{Certificates: []tls.Certificate{cert}}, log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	return server.URL, posts
}

func TestSecretGoesOnlyToThePinnedAuthorityWithTheRightTime(t *testing.T) {
	ours, theirs := must(pki.NewAuthority("kubernetes")), must(pki.NewAuthority("kubernetes"))
	for name, c := range map[string]struct {
		issuer, shown *pki.Authority
		host          string
		skew          time.Duration
		want          string
	}{
		"the right server":                {ours, ours, ServerName, time.Minute, "heard"},
		"another cluster":                 {theirs, theirs, ServerName, 0, "wrong CA"},
		"another that shows our CA":       {theirs, ours, ServerName, 0, "wrong CA"},
		"a node of our cluster":           {ours, ours, "worker", 0, "wrong CA"},
		"a server whose clock is earlier": {ours, ours, ServerName, -time.Hour, "ahead of the server's"},
		"a server whose clock is later":   {ours, ours, ServerName, time.Hour, "behind the server's"},
	} {
		url, posts := pretender(t, c.issuer, c.shown, c.host, c.skew)
		_, err := Join(t.Context(), Request{Dir: t.TempDir(), URL: url, Token: newToken(ours.Cert).String(), Name: "a"})
		if !errors.As(err, new(Refusal)) || !strings.Contains(err.Error(), c.want) || (posts.Load() > 0) != (c.want == "heard") {
			t.Errorf("%s: %v, after %d posts", name, err, posts.Load())
		}
	}
}

func TestClockYearsOffIsSkewAndNoBadCertificate(t *testing.T) {
	ours := must(pki.NewAuthority("kubernetes"))
	url, _ := pretender(t, ours, ours, ServerName, 0)
	for _, years := range []int{-50, 20} {
		_, err := meet(t.Context(), must(HostPort(url)), newToken(ours.Cert), func() time.Time { return time.Now().AddDate(years, 0, 0) })
		if err == nil || !strings.HasPrefix(err.Error(), "clock skew") {
			t.Errorf("%d years off: %v", years, err)
		}
	}
}

func TestTokenAsPeopleSaveIt(t *testing.T) {
	token := newToken(must(pki.NewAuthority("kubernetes")).Cert)
	text := token.String()
	for _, saved := range []string{text, text + "\r\n", "\ufeff" + text, ` "` + text + `"`, strings.ToUpper(text)} {
		if got, err := ParseToken(saved); got != token {
			t.Errorf("%q: %v", saved, err)
		}
	}
	for _, bad := range []string{"", text[:len(text)-1], text + ".x", token.ID + "." + token.Secret, "../" + text[3:]} {
		if _, err := ParseToken(bad); err == nil || strings.Contains(err.Error(), token.Secret) {
			t.Errorf("%q: %v", bad, err)
		}
	}
}

func TestHostPort(t *testing.T) {
	for text, want := range map[string]string{
		"https://a:1": "a:1", "https://a/": "a:6443", "a": "a:6443", "a:1": "a:1", "10.0.0.1:1": "10.0.0.1:1",
		"http://a:1": "", "https://": "", "": "", "https://a/path": "", "https://user@a": "",
	} {
		if got, err := HostPort(text); got != want || (err == nil) != (want != "") {
			t.Errorf("%q: %q, %v", text, got, err)
		}
	}
}

func TestOpenNamesWhatIsWrongWithItsFile(t *testing.T) {
	for contents, want := range map[string]string{"": "is damaged", `{"format": 1}`: "is damaged", `{"format": 2, "key": 7}`: "use the newer Coracle"} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, stateFile), []byte(contents), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := Open(dir); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v", contents, err)
		}
	}
}
