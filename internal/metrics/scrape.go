package metrics

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	v1 "k8s.io/api/core/v1"
)

const (
	// scrapeTimeout is how long a node that is cut off, and not yet known to be, can hold up a reader.
	scrapeTimeout = 5 * time.Second
	maxScrape     = 16 << 20
)

// Agents is the way to the nodes' HTTPS servers.
type Agents struct {
	Transport http.RoundTripper
	URL       func(*v1.Node) (*url.URL, error)
}

// scrape reads a node's /metrics/resource.
func (a Agents) scrape(ctx context.Context, node *v1.Node) (sample, error) {
	address, err := a.URL(node)
	if err != nil {
		return sample{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, scrapeTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String()+"/metrics/resource", nil)
	if err != nil {
		return sample{}, err
	}
	request.Header.Set("Accept", string(expfmt.NewFormat(expfmt.TypeProtoDelim)))
	response, err := a.Transport.RoundTrip(request)
	if err != nil {
		return sample{}, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return sample{}, fmt.Errorf("%s answered %s", request.URL, response.Status)
	}
	s := sample{taken: time.Now(), subjects: map[subject]counters{}}
	decoder := expfmt.NewDecoder(io.LimitReader(response.Body, maxScrape), expfmt.ResponseFormat(response.Header))
	for {
		var family dto.MetricFamily
		if err := decoder.Decode(&family); errors.Is(err, io.EOF) {
			return s, nil
		} else if err != nil {
			return sample{}, fmt.Errorf("read %s: %w", request.URL, err)
		}
		for _, metric := range family.Metric {
			s.note(family.GetName(), metric)
		}
	}
}

func (s sample) note(name string, metric *dto.Metric) {
	var who subject
	for _, label := range metric.Label {
		switch label.GetName() {
		case "namespace":
			who.namespace = label.GetValue()
		case "pod":
			who.pod = label.GetValue()
		case "container":
			who.container = label.GetValue()
		}
	}
	c := s.subjects[who]
	switch name {
	case "node_cpu_usage_seconds_total", "container_cpu_usage_seconds_total":
		c.at, c.cpuSeconds = time.UnixMilli(metric.GetTimestampMs()), metric.GetCounter().GetValue()
	case "node_memory_working_set_bytes", "container_memory_working_set_bytes":
		c.memory = int64(metric.GetGauge().GetValue())
	case "container_start_time_seconds":
		c.started = time.UnixMilli(int64(metric.GetGauge().GetValue() * 1000))
	default:
		return
	}
	s.subjects[who] = c
}
