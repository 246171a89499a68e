// Package dashboard serves one live page about any Kubernetes cluster. The
// page, in web/, is embedded as it is written and asks nothing of other hosts.
package dashboard

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"embed"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/coracle/coracle/internal/limit"
	"github.com/coracle/coracle/internal/view"
)

//go:embed web/index.html web/*.js web/*.css web/*.svg
var embedded embed.FS

// contentPolicy keeps the page to its own files, and makes the browser refuse to parse text as markup.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// maxConnections also bounds requests, since each takes a connection of its own. A browser opens six.
const maxConnections = 256

// Config is what a dashboard shows, and what it may do.
type Config struct {
	Cluster *view.Cluster
	// Title names the cluster.
	Title string
	// Kubectl is how a command that reaches this cluster starts.
	Kubectl      string
	AllowChanges bool
	// Machines is nil unless the cluster is a Coracle one on this machine.
	Machines Machines
}

// Machines operates the nodes of a local cluster.
type Machines interface {
	// Operate does what `coracle node VERB NODE` does.
	Operate(ctx context.Context, verb, node string) error
	// Command spells a coracle command for this cluster.
	Command(words string) string
}

// Dashboard is a page that is ready to be served.
type Dashboard struct {
	config   Config
	listener net.Listener
	token    string
	board    *board
	watcher  *watcher
}

// Listen takes a port on loopback. Port 0 is any free one.
func Listen(config Config, port uint16) (*Dashboard, error) {
	d := &Dashboard{config: config, token: rand.Text(), board: newBoard()}
	d.board.put("setup", setup{Title: config.Title, Changes: d.commands()})
	var err error
	if d.watcher, err = newWatcher(config.Cluster, d.board); err != nil {
		return nil, err
	}
	if d.listener, err = net.Listen("tcp4", fmt.Sprintf("127.0.0.1:%d", port)); err != nil {
		return nil, fmt.Errorf("serve the dashboard: %w", err)
	}
	return d, nil
}

// URL opens the page. Whoever has it can do all that the dashboard can.
func (d *Dashboard) URL() string {
	return "http://" + d.listener.Addr().String() + "/?token=" + d.token
}

// Serve follows the cluster and answers browsers until ctx ends.
func (d *Dashboard) Serve(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	server := &http.Server{
		Handler: d.guard(d.routes()), BaseContext: func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 90 * time.Second,
	}
	running.Go(func() { d.watcher.run(ctx) })
	running.Go(func() {
		<-ctx.Done()
		_ = server.Close() // every request has been told to end
	})
	if err := server.Serve(limit.Connections(d.listener, maxConnections)); ctx.Err() == nil {
		return fmt.Errorf("serve the dashboard: %w", err)
	}
	return nil
}

// routes puts all but the page itself under the token, so relative addresses
// carry it. A cookie would go to every other port of loopback too.
func (d *Dashboard) routes() http.Handler {
	files, _ := fs.Sub(embedded, "web") // the name is valid
	page, _ := fs.ReadFile(files, "index.html")
	mux, root := http.NewServeMux(), "/"+d.token
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		fmt.Fprint(w, strings.ReplaceAll(string(page), "/TOKEN/", root+"/"))
	})
	mux.Handle("GET "+root+"/", http.StripPrefix(root, http.FileServerFS(files)))
	mux.HandleFunc("GET "+root+"/stream", d.board.stream)
	mux.HandleFunc("GET "+root+"/why", answer(d.why))
	mux.HandleFunc("GET "+root+"/logs", answer(d.logs))
	mux.HandleFunc("GET "+root+"/rehearse", answer(d.rehearse))
	mux.HandleFunc("POST "+root+"/change", d.change)
	return mux
}

// guard refuses other names for this server, which is how DNS rebinding
// arrives, requests that other pages make, and anyone without the token.
func (d *Dashboard) guard(next http.Handler) http.Handler {
	address := d.listener.Addr().String()
	_, port, _ := net.SplitHostPort(address)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentPolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Referrer-Policy", "same-origin")
		w.Header().Set("Cache-Control", "no-store")
		token, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
		if token == "" {
			token = r.URL.Query().Get("token")
		}
		switch origin := r.Header.Get("Origin"); {
		case r.Host != address && r.Host != "localhost:"+port:
			http.Error(w, "The dashboard answers only as "+address+".", http.StatusForbidden)
		case origin != "http://"+r.Host && (origin != "" || r.Method == http.MethodPost):
			http.Error(w, "The dashboard answers only its own page.", http.StatusForbidden)
		case subtle.ConstantTimeCompare([]byte(token), []byte(d.token)) != 1:
			http.Error(w, "Open the whole address that `coracle dashboard` printed, with its token.", http.StatusUnauthorized)
		default:
			next.ServeHTTP(w, r)
		}
	})
}
