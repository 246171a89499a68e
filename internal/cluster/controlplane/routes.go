package controlplane

import (
	"encoding/json"
	"net/http"

	"github.com/coracle/coracle/internal/view"
)

// newRoutes starts the paths under /coracle/, to which controllers add their own.
func newRoutes(config Config) *http.ServeMux {
	routes := http.NewServeMux()
	routes.HandleFunc("GET "+view.SettingsPath, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(view.Settings{TimeScale: config.Cluster.TimeScale}) // only the client can fail it
	})
	return routes
}
