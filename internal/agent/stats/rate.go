package stats

import (
	"context"
	"time"

	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/coracle/coracle/internal/runtime"
)

// A CPU rate is measured over a window between these. The shortest spans several of the kernel's quota periods.
const (
	shortestWindow = 500 * time.Millisecond
	longestWindow  = time.Minute
)

// The keys of the two counters that have no sandbox or container ID.
const (
	nodeKey = "/"
	podsKey = runtime.PodsCgroup
)

// baseline is an earlier reading of the CPU counters.
type baseline struct {
	at  time.Time
	cpu map[string]*cri.CpuUsage
}

func (s *sample) baseline() baseline {
	b := baseline{at: time.Now(), cpu: map[string]*cri.CpuUsage{nodeKey: s.node.Node.CPU, podsKey: s.node.Pods.CPU}}
	for _, pod := range s.pods {
		b.cpu[pod.sandboxID] = pod.usage.GetCpu()
		for _, container := range pod.containers {
			b.cpu[container.Id] = container.usage.Cpu
		}
	}
	return b
}

// sampleWithBaseline measures against the last caller's reading. If that is too old it takes one, and waits.
func (c *Collector) sampleWithBaseline(ctx context.Context) (*sample, baseline, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.baseline.at) > longestWindow {
		first, err := c.sample(ctx)
		if err != nil {
			return nil, baseline{}, err
		}
		c.baseline = first.baseline()
	}
	earlier := c.baseline
	select {
	case <-time.After(time.Until(earlier.at.Add(shortestWindow))):
	case <-ctx.Done():
		return nil, baseline{}, context.Cause(ctx)
	}
	now, err := c.sample(ctx)
	if err == nil && time.Since(earlier.at) > 10*shortestWindow { // so that a quick second caller need not wait
		c.baseline = now.baseline()
	}
	return now, earlier, err
}

// nanoCores is the rate since the baseline or, for something newer than that, since it started.
func (b baseline) nanoCores(key string, now *cri.CpuUsage, started time.Time) *uint64 {
	from, used := started.UnixNano(), now.GetUsageCoreNanoSeconds().GetValue()
	if earlier := b.cpu[key]; earlier != nil && earlier.GetUsageCoreNanoSeconds().GetValue() <= used {
		from, used = earlier.Timestamp, used-earlier.GetUsageCoreNanoSeconds().GetValue()
	}
	if now.Timestamp <= from {
		return nil
	}
	return new(uint64(float64(used) / time.Duration(now.Timestamp-from).Seconds()))
}
