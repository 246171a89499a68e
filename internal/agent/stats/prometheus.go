package stats

import (
	"context"
	"maps"
	"net/http"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"
	"k8s.io/component-base/metrics/legacyregistry"
)

// Endpoints are the node's Prometheus endpoints, by path.
func (c *Collector) Endpoints() map[string]http.Handler {
	return map[string]http.Handler{
		"/metrics":          endpoint(c.agentMetrics, legacyregistry.DefaultGatherer),
		"/metrics/resource": endpoint(c.resourceMetrics),
		"/metrics/cadvisor": endpoint(c.cadvisorMetrics),
		"/metrics/probes":   endpoint(c.probeMetrics),
	}
}

// endpoint serves what fill writes, with the metrics of any others.
func endpoint(fill func(context.Context, page) error, others ...prometheus.Gatherer) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		own := prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) {
			p := page{}
			err := fill(r.Context(), p)
			return slices.Collect(maps.Values(p)), err
		})
		// Gatherers sorts the families, and refuses a series that comes twice.
		promhttp.HandlerFor(append(prometheus.Gatherers{own}, others...), promhttp.HandlerOpts{DisableCompression: true}).ServeHTTP(w, r)
	})
}

// page is the answer to one scrape.
type page map[string]*dto.MetricFamily

// series is the labels, and the time if it is not zero, that some metrics share.
type series struct {
	page     page
	labels   []*dto.LabelPair
	unixNano int64
}

// with starts a series from names and values in turn.
func (p page) with(labels ...string) series { return series{page: p}.with(labels...) }

func (s series) with(labels ...string) series {
	s.labels = slices.Clone(s.labels)
	for pair := range slices.Chunk(labels, 2) {
		s.labels = append(s.labels, &dto.LabelPair{Name: &pair[0], Value: &pair[1]})
	}
	return s
}

func (s series) at(unixNano int64) series {
	s.unixNano = unixNano
	return s
}

func (s series) gauge(name, help string, value float64) {
	s.add(name, help, dto.MetricType_GAUGE, &dto.Metric{Gauge: &dto.Gauge{Value: &value}})
}

func (s series) counter(name, help string, value float64) {
	s.add(name, help, dto.MetricType_COUNTER, &dto.Metric{Counter: &dto.Counter{Value: &value}})
}

func (s series) add(name, help string, kind dto.MetricType, metric *dto.Metric) {
	if s.page[name] == nil {
		s.page[name] = &dto.MetricFamily{Name: &name, Help: &help, Type: &kind}
	}
	metric.Label = s.labels
	if s.unixNano != 0 {
		metric.TimestampMs = new(s.unixNano / 1e6)
	}
	s.page[name].Metric = append(s.page[name].Metric, metric)
}

func seconds[N int64 | uint64](nanoseconds N) float64 { return float64(nanoseconds) / 1e9 }
