package dashboard

import (
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/coracle/coracle/internal/limit/limittest"
	"github.com/coracle/coracle/internal/view"
)

func TestOnlyItsOwnPageWithTheTokenGetsAnAnswer(t *testing.T) {
	api := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("the cluster was asked for %s", r.URL) }))
	defer api.Close()
	d, err := Listen(Config{Cluster: &view.Cluster{Client: kubernetes.NewForConfigOrDie(&rest.Config{Host: api.URL})}}, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer d.listener.Close()
	host, handler := d.listener.Addr().String(), d.guard(d.routes())
	page, change := "GET /?token="+d.token, "POST /"+d.token+"/change?verb=cordon&node=a"
	for _, c := range []struct {
		request, host, origin string
		code                  int
		says                  string
	}{
		{page, host, "", 200, "/" + d.token + "/main.js"},
		{page, strings.Replace(host, "127.0.0.1", "localhost", 1), "", 200, "<title>"},
		{"GET /" + d.token + "/main.js", host, "http://" + host, 200, "import"},
		{"GET /", host, "", 401, "with its token"},
		{page + "x", host, "", 401, "with its token"},
		{"GET /wrong/stream?token=" + d.token, host, "", 401, "with its token"},
		{"GET /main.js", host, "", 401, "with its token"},
		{page, strings.Replace(host, "127.0.0.1", "rebound.invalid", 1), "", 403, "answers only as"},
		{page, host, "http://127.0.0.1:1", 403, "its own page"},
		{page, host, "null", 403, "its own page"},
		{change, host, "", 403, "its own page"},
		{change, host, "http://" + host, 403, "--allow-changes"},
	} {
		method, path, _ := strings.Cut(c.request, " ")
		request, response := httptest.NewRequest(method, path, nil), httptest.NewRecorder()
		request.Host = c.host
		request.Header.Set("Origin", c.origin)
		handler.ServeHTTP(response, request)
		if response.Code != c.code || !strings.Contains(response.Body.String(), c.says) {
			t.Errorf("%s as %s from %q: got %d %.80q, want %d %q", c.request, c.host, c.origin, response.Code, response.Body, c.code, c.says)
		}
	}
}

func TestASlowPageGetsOnlyTheLatest(t *testing.T) {
	b := newBoard()
	b.put("same", 1)
	b.put("gone", 1)
	p := b.open()
	if all := b.take(p); len(all) != 2 {
		t.Errorf("a new page got %s", all)
	}
	b.put("same", 1)
	b.remove("gone")
	for i := range 100 {
		b.put("busy", i)
	}
	changes := b.take(p)
	if gone, told := changes["gone"]; len(changes) != 2 || string(changes["busy"]) != "99" || !told || gone != nil {
		t.Errorf("got %s", changes)
	}
}

func TestConnectionsPastTheLimitAreRefused(t *testing.T) {
	api := httptest.NewServer(http.NotFoundHandler())
	defer api.Close()
	d, err := Listen(Config{Cluster: &view.Cluster{Client: kubernetes.NewForConfigOrDie(&rest.Config{Host: api.URL})}}, 0)
	if err != nil {
		t.Fatal(err)
	}
	served := make(chan error)
	go func() { served <- d.Serve(t.Context()) }()
	t.Cleanup(func() {
		if err := <-served; err != nil {
			t.Error(err)
		}
	})
	browser := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	limittest.Connections(t, maxConnections, func() (net.Conn, error) { return net.Dial("tcp", d.listener.Addr().String()) }, func() error {
		response, err := browser.Get(d.URL())
		if err != nil {
			return err
		}
		return response.Body.Close()
	})
}
