package dashboard

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/util/flushwriter"
	"k8s.io/kubectl/pkg/drain"
)

// evictionRetry is kubectl's wait after a budget refuses an eviction.
const evictionRetry = 5 * time.Second

// commands lists the changes that are allowed, each with the command that does the same.
func (d *Dashboard) commands() map[string]string {
	commands := map[string]string{}
	if !d.config.AllowChanges {
		return commands
	}
	for _, verb := range []string{"cordon", "drain", "uncordon"} {
		commands[verb] = d.config.Kubectl + " " + verb + " NODE"
	}
	commands["drain"] += " --ignore-daemonsets"
	if d.config.Machines != nil {
		for _, verb := range []string{"kill", "start"} {
			commands[verb] = d.config.Machines.Command("node " + verb + " NODE")
		}
	}
	return commands
}

// change streams what the command would print. Hanging up stops it, as Ctrl-C does.
func (d *Dashboard) change(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	if _, allowed := d.commands()[query.Get("verb")]; !allowed {
		http.Error(w, "This dashboard cannot do that. Changes need: coracle dashboard --allow-changes", http.StatusForbidden)
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	out := &lines{w: flushwriter.Wrap(w)}
	defer out.close()
	if err := d.apply(r.Context(), query, out); err != nil {
		fmt.Fprintln(out, "Error:", err)
	} else {
		fmt.Fprintln(out, "Done.")
	}
}

func (d *Dashboard) apply(ctx context.Context, query url.Values, out io.Writer) error {
	verb, client := query.Get("verb"), d.config.Cluster.Client
	node, err := client.CoreV1().Nodes().Get(ctx, query.Get("node"), metav1.GetOptions{})
	if err != nil {
		return err
	}
	if verb == "kill" || verb == "start" {
		return d.config.Machines.Operate(ctx, verb, node.Name)
	}
	options := drainOptions(query)
	helper := &drain.Helper{
		Ctx: ctx, Client: client, Out: out, ErrOut: out, GracePeriodSeconds: -1, EvictErrorRetryDelay: evictionRetry,
		IgnoreAllDaemonSets: options.IgnoreDaemonSets, Force: options.Force, DeleteEmptyDirData: options.DeleteEmptyDirData,
	}
	if err := drain.RunCordonOrUncordon(helper, node, verb != "uncordon"); err != nil || verb != "drain" {
		return err
	}
	return drain.RunNodeDrain(helper, node.Name)
}

// lines lets a drain's goroutines share a response, which some of them outlive.
type lines struct {
	mu sync.Mutex
	w  io.Writer
}

func (l *lines) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.w.Write(p)
}

func (l *lines) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.w = io.Discard
}
