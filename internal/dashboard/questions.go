package dashboard

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/internal/explain"
	"github.com/coracle/coracle/internal/rehearse"
	"github.com/coracle/coracle/internal/view"
)

const (
	questionPatience = time.Minute
	logLines         = 200
	logBytes         = 256 << 10
)

// answer serves a question's answer as JSON, or its error as text.
func answer(ask func(context.Context, url.Values) (any, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), questionPatience)
		defer cancel()
		result, err := ask(ctx, r.URL.Query())
		if err != nil {
			http.Error(w, err.Error(), http.StatusUnprocessableEntity)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(result) // only the browser can fail it
	}
}

func (d *Dashboard) why(ctx context.Context, query url.Values) (any, error) {
	return explain.Why(d.watcher.view(ctx), query.Get("kind"), query.Get("namespace"), query.Get("name"))
}

func (d *Dashboard) logs(ctx context.Context, query url.Values) (any, error) {
	options := &corev1.PodLogOptions{Container: query.Get("container"), Previous: query.Has("previous"), TailLines: new(int64(logLines)), LimitBytes: new(int64(logBytes))}
	result := d.config.Cluster.Client.CoreV1().Pods(query.Get("namespace")).GetLogs(query.Get("name"), options).Do(ctx)
	text, _ := result.Raw() // Error says the same, in the server's words
	return string(text), result.Error()
}

func (d *Dashboard) rehearse(ctx context.Context, query url.Values) (any, error) {
	v, nodes := d.watcher.view(ctx), []string{query.Get("node")}
	switch action := query.Get("action"); action {
	case "drain":
		return rehearse.Drain(v, nodes, drainOptions(query))
	case "lose":
		return rehearse.Lose(v, nodes)
	case "roll":
		all, _ := view.List[*corev1.Node](v, "") // Roll reports a failure
		return rehearse.Roll(v, slices.Sorted(slices.Values(view.Names(all))), drainOptions(query))
	default:
		return nil, fmt.Errorf("there is no rehearsal %q", action)
	}
}

// drainOptions are the same for a drain and its rehearsal.
func drainOptions(query url.Values) rehearse.DrainOptions {
	return rehearse.DrainOptions{IgnoreDaemonSets: true, Force: query.Has("force"), DeleteEmptyDirData: query.Has("delete-emptydir-data")}
}
