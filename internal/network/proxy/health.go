package proxy

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/coracle/coracle/internal/controller"
)

// healthChecks serve each Service's healthCheckNodePort, where a load balancer
// learns whether this node has endpoints for it.
type healthChecks struct {
	listen    func(netip.AddrPort) (net.Listener, error)
	byService map[controller.Key]*healthCheck
	serving   sync.WaitGroup
}

type healthCheck struct {
	service   controller.Key
	port      int32
	endpoints atomic.Int64
	server    http.Server
}

func (h *healthChecks) update(at Place, key controller.Key, service *corev1.Service, endpoints []*discoveryv1.EndpointSlice) error {
	var port int32
	if service != nil && at.Node != "" {
		port = service.Spec.HealthCheckNodePort
	}
	check := h.byService[key]
	if check != nil && check.port != port {
		_ = check.server.Close() // nothing can be done about a socket that will not close
		delete(h.byService, key)
		check = nil
	}
	if port == 0 {
		return nil
	}
	count := int64(localEndpoints(at, endpoints))
	if check != nil {
		check.endpoints.Store(count)
		return nil
	}
	listener, err := h.listen(netip.AddrPortFrom(at.Address, uint16(port)))
	if err != nil {
		return fmt.Errorf("serve the health check of Service %s: %w", key, err)
	}
	check = &healthCheck{service: key, port: port}
	check.endpoints.Store(count)
	check.server.Handler, check.server.ReadHeaderTimeout = check, 10*time.Second
	h.byService[key] = check
	h.serving.Go(func() { _ = check.server.Serve(listener) }) // it ends with Close
	return nil
}

func (h *healthChecks) close() {
	for _, check := range h.byService {
		_ = check.server.Close()
	}
	h.serving.Wait()
}

func (c *healthCheck) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	count := c.endpoints.Load()
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("X-Load-Balancing-Endpoint-Weight", strconv.FormatInt(count, 10))
	if count == 0 {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	_ = json.NewEncoder(w).Encode(map[string]any{ // a client that has gone needs no answer
		"service":             map[string]string{"namespace": c.service.Namespace, "name": c.service.Name},
		"localEndpoints":      count,
		"serviceProxyHealthy": true,
	})
}
