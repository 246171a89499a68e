// Package view reads any Kubernetes cluster for a report. It reads each thing
// once, when it is first asked for, and notes what it could not see.
package view

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/coracle/coracle/internal/timescale"
)

// reachPatience is how long a cluster has to say its version.
const reachPatience = 5 * time.Second

// Cluster is a cluster that has answered.
type Cluster struct {
	Config *rest.Config
	Client kubernetes.Interface
	// Coracle is false for any other Kubernetes.
	Coracle   bool
	TimeScale timescale.Scale

	gaps []string
}

// SettingsPath is where a Coracle cluster serves its Settings.
const SettingsPath = "/coracle/settings"

// Settings are what a report needs to know of how a Coracle cluster was started.
type Settings struct {
	TimeScale timescale.Scale `json:"timeScale"`
}

// Connect fails quickly if the cluster cannot be reached.
func Connect(ctx context.Context, config *rest.Config) (*Cluster, error) {
	config = rest.CopyConfig(config)
	config.QPS = -1
	if config.Dial == nil {
		config.Dial = (&net.Dialer{Timeout: reachPatience, KeepAlive: 15 * time.Second}).DialContext
	}
	binary := rest.CopyConfig(config)
	binary.ContentType = runtime.ContentTypeProtobuf
	client, err := kubernetes.NewForConfig(binary)
	if err != nil {
		return nil, err
	}
	c := &Cluster{Config: config, Client: client}
	ctx, cancel := context.WithTimeout(ctx, reachPatience)
	defer cancel()
	var server version.Info
	if err := c.Ask(ctx, "/version", &server); err != nil {
		return nil, fmt.Errorf("reach the cluster at %s: %w", config.Host, err)
	}
	if c.Coracle = strings.Contains(server.GitVersion, "coracle"); c.Coracle {
		var settings Settings
		if err := c.Ask(ctx, SettingsPath, &settings); err != nil {
			c.gaps = []string{fmt.Sprintf("Could not read the cluster's time scale, so times are upstream's: %v", err)}
		}
		c.TimeScale = settings.TimeScale
	}
	return c, nil
}

// Ask reads the JSON at a path of the API server.
func (c *Cluster) Ask(ctx context.Context, path string, into any) error {
	result := c.Client.CoreV1().RESTClient().Get().AbsPath(path).SetHeader("Accept", runtime.ContentTypeJSON).Do(ctx)
	if err := result.Error(); err != nil {
		return err
	}
	body, _ := result.Raw() // its error is the one above
	return json.Unmarshal(body, into)
}

// View is the cluster at about one moment, for one report. Nobody may change the objects that it hands out.
type View struct {
	*Cluster
	// Context bounds every read.
	Context context.Context
	Now     time.Time

	mu    sync.Mutex
	lists map[listKey]func() (any, error)
	gaps  []string
}

// View starts a report.
func (c *Cluster) View(ctx context.Context) *View {
	return &View{Cluster: c, Context: ctx, Now: time.Now(), lists: map[listKey]func() (any, error){}, gaps: slices.Clone(c.gaps)}
}

// Gap notes something that the report could not see, or does not model.
func (v *View) Gap(format string, args ...any) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if gap := fmt.Sprintf(format, args...); !slices.Contains(v.gaps, gap) {
		v.gaps = append(v.gaps, gap)
	}
}

// Gaps returns the notes so far, sorted.
func (v *View) Gaps() []string {
	v.mu.Lock()
	defer v.mu.Unlock()
	return slices.Sorted(slices.Values(v.gaps))
}
