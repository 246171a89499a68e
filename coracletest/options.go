package coracletest

import (
	"fmt"

	"github.com/coracle/coracle/internal/timescale"
)

const (
	defaultNodes = 3
	maxNodes     = 10_000
)

// Option changes the cluster that [Start] makes.
type Option func(*settings)

type settings struct {
	nodes          []Node
	nodesGiven     bool
	crds, webhooks []string
	timeScale      float64
	// err is what was wrong with an option.
	err error
}

func newSettings(options []Option) (s settings) {
	for _, option := range options {
		option(&s)
	}
	if !s.nodesGiven {
		s.nodes = make([]Node, defaultNodes)
	}
	return s
}

// WithNodes gives the cluster these nodes, in place of the usual three. It adds
// to those of earlier options.
func WithNodes(nodes ...Node) Option {
	return func(s *settings) { s.nodes, s.nodesGiven = append(s.nodes, nodes...), true }
}

// WithNodeCount is [WithNodes] for count plain nodes, from 0 to 10,000.
func WithNodeCount(count int) Option {
	if count < 0 || count > maxNodes {
		return refuse("WithNodeCount takes 0 to %d, not %d", maxNodes, count)
	}
	return WithNodes(make([]Node, count)...)
}

// WithCRDs installs the CustomResourceDefinitions in these files, and in the
// YAML and JSON files of these folders. One that converts by webhook calls
// [Cluster.Webhook]. A path that holds none fails the test.
func WithCRDs(paths ...string) Option {
	return func(s *settings) { s.crds = append(s.crds, paths...) }
}

// WithWebhooks installs the mutating and validating webhook configurations in
// these files, and in the YAML and JSON files of these folders. Each webhook
// keeps its path, and calls [Cluster.Webhook] in place of its Service or host.
// A path that holds none fails the test.
func WithWebhooks(paths ...string) Option {
	return func(s *settings) { s.webhooks = append(s.webhooks, paths...) }
}

// WithTimeScale divides Kubernetes' long waits by scale, which is from 1 to 1000:
// the time until a silent node is NotReady and loses its pods, back-offs, and the
// autoscaler's periods. Probes, termination grace periods and timestamps are not scaled.
func WithTimeScale(scale float64) Option {
	if inRange := scale >= 1 && scale <= timescale.Most; !inRange {
		return refuse("WithTimeScale takes 1 to %d, not %v", timescale.Most, scale)
	}
	return func(s *settings) { s.timeScale = scale }
}

func refuse(format string, args ...any) Option {
	return func(s *settings) { s.err = fmt.Errorf(format, args...) }
}
