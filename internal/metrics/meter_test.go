package metrics

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/internal/timescale"
)

var web = subject{"default", "web", "app"}

// fakeAgent is a node that uses one core, with a container that has used a quarter of one since it started.
type fakeAgent struct {
	booted, started time.Time
	down            bool
	scrapes         int
}

func (a *fakeAgent) RoundTrip(*http.Request) (*http.Response, error) {
	if a.scrapes++; a.down {
		return nil, errors.New("no route to host")
	}
	const labels = `{namespace="default",pod="web",container="app"}`
	now := time.Now().UnixMilli()
	text := fmt.Sprintf("# TYPE node_cpu_usage_seconds_total counter\nnode_cpu_usage_seconds_total %f %d\n", time.Since(a.booted).Seconds(), now) +
		fmt.Sprintf("# TYPE container_cpu_usage_seconds_total counter\ncontainer_cpu_usage_seconds_total%s %f %d\n", labels, time.Since(a.started).Seconds()/4, now) +
		fmt.Sprintf("# TYPE container_memory_working_set_bytes gauge\ncontainer_memory_working_set_bytes%s 4096 %d\n", labels, now) +
		fmt.Sprintf("# TYPE container_start_time_seconds gauge\ncontainer_start_time_seconds%s %d\n", labels, a.started.Unix())
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(text))}, nil
}

func withMeter(t *testing.T, scale timescale.Scale, test func(t *testing.T, agent *fakeAgent, read func() map[subject]usage)) {
	synctest.Test(t, func(t *testing.T) {
		agent := &fakeAgent{booted: time.Now().Add(-time.Hour), started: time.Now().Add(-time.Hour)}
		m := newMeter(Agents{agent, func(*v1.Node) (*url.URL, error) { return &url.URL{}, nil }}, scale)
		test(t, agent, func() map[subject]usage { return m.measure(t.Context(), []*v1.Node{{}})[""] })
	})
}

func wantUsage(t *testing.T, got usage, milliCPU int64, window time.Duration) {
	t.Helper()
	if (got.nanoCores+5e5)/1e6 != milliCPU || got.window.Round(time.Second) != window {
		t.Errorf("got %dn over %v, want %dm over %v", got.nanoCores, got.window, milliCPU, window)
	}
}

func TestSamplesOnlyAsOftenAsSomeoneReads(t *testing.T) {
	withMeter(t, 0, func(t *testing.T, agent *fakeAgent, read func() map[subject]usage) {
		first := read()
		wantUsage(t, first[subject{}], 1000, time.Second)
		wantUsage(t, first[web], 250, time.Second)
		var readers sync.WaitGroup
		for range 20 {
			readers.Go(func() { read() })
		}
		readers.Wait()
		time.Sleep(time.Hour)
		if agent.scrapes != 2 || first[web].memory != 4096 {
			t.Errorf("%d scrapes and %d bytes, want 2 and 4096", agent.scrapes, first[web].memory)
		}
		wantUsage(t, read()[web], 250, time.Second) // not the hour's average
	})
}

func TestARegularReaderGetsTheResolution(t *testing.T) {
	for scale, resolution := range map[timescale.Scale]time.Duration{0: 15 * time.Second, 3: 5 * time.Second, 1000: time.Second} {
		for _, every := range []time.Duration{resolution, resolution / 5} {
			withMeter(t, scale, func(t *testing.T, _ *fakeAgent, read func() map[subject]usage) {
				for range 20 {
					read()
					time.Sleep(every)
				}
				wantUsage(t, read()[web], 250, resolution)
			})
		}
	}
}

func TestRestartsAndOutages(t *testing.T) {
	withMeter(t, 0, func(t *testing.T, agent *fakeAgent, read func() map[subject]usage) {
		read()
		time.Sleep(4 * time.Second)
		agent.started = time.Now().Truncate(time.Second)
		if got, found := read()[web]; found {
			t.Errorf("a container that has just restarted has the usage %+v", got)
		}
		time.Sleep(4 * time.Second)
		wantUsage(t, read()[web], 250, 4*time.Second)

		time.Sleep(4 * time.Second)
		agent.down = true
		if got := read(); len(got) > 0 {
			t.Errorf("a node that is down has the usages %+v", got)
		}
		agent.down, agent.booted = false, time.Now()
		time.Sleep(4 * time.Second)
		wantUsage(t, read()[subject{}], 1000, time.Second)
	})
}
