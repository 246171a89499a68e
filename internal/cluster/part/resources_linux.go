package part

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	goruntime "runtime"
	"sync/atomic"

	"github.com/prometheus/procfs"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"

	"github.com/coracle/coracle/internal/agent"
	"github.com/coracle/coracle/internal/agent/node"
	"github.com/coracle/coracle/internal/agent/podspec"
	"github.com/coracle/coracle/internal/agent/pressure"
	"github.com/coracle/coracle/internal/agent/settings"
	"github.com/coracle/coracle/internal/controller"
	"github.com/coracle/coracle/internal/network/clusterdns"
)

// resources ties a node's live settings to what they govern.
type resources struct {
	node    *realNode
	machine settings.Machine
	files   settings.Files
	source  *settings.Source
	live    *settings.Live
	monitor *pressure.Monitor
	forPods atomic.Pointer[podspec.Settings]
	// agent is set by run, before anything can change.
	agent *agent.Agent
}

// resources puts the node's last good settings into force.
func (n *realNode) resources(ctx context.Context, events record.EventRecorder) (r *resources, err error) {
	r = &resources{node: n, files: settings.Files{State: n.dir.Agent(), Root: n.root}, source: settings.NewSource(n.client, n.openShift)}
	if r.machine, err = n.machine(); err != nil {
		return nil, err
	}
	lastGood, err := r.files.LastGood()
	if err != nil {
		klog.FromContext(ctx).Error(err, "Starting with the default settings")
	}
	r.live, err = settings.NewLive(settings.Config{
		Machine: r.machine, Source: r.source, Recorder: events, LastGood: lastGood,
		Apply: func(s *settings.Settings) error { return r.apply(ctx, s) },
		Keep:  r.files.Keep,
		Changed: func() {
			r.agent.RefreshNode()
			r.monitor.Wake()
		},
	})
	if err != nil {
		return nil, err
	}
	r.monitor = pressure.NewMonitor(pressure.Config{
		Machine: r.machine, Settings: r.live.Current, TimeScale: n.timeScale, Runtime: n.runtime, Images: n.images,
		Dirs: []string{n.dir.Runtime(), n.dir.Agent(), n.dir.Root()}, PodDir: n.files.PodDirectory,
	})
	return r, nil
}

func (r *resources) apply(ctx context.Context, s *settings.Settings) error {
	resolver, err := r.files.Resolver(s)
	if err != nil {
		return err
	}
	if resolver == nil {
		resolver = r.node.resolver
	}
	r.forPods.Store(&podspec.Settings{
		DNS: podspec.DNS{
			Cluster: r.node.plan.DNS().String(), Domain: clusterdns.Domain,
			Servers: resolver.Servers, Searches: resolver.Searches, Options: resolver.Options,
		},
		SeccompProfiles: filepath.Join(r.files.Root, "var/lib/kubelet/seccomp"),
		UnsafeSysctls:   s.AllowedUnsafeSysctls,
	})
	r.node.limiter.Follow(s)
	return r.node.runtime.SetLimits(ctx, s.Limits(r.machine))
}

func (r *resources) podSettings() podspec.Settings { return *r.forPods.Load() }

func (r *resources) configz() any { return r.live.Current().Configz() }

func (r *resources) health() node.Health {
	s := r.live.Current()
	return node.Health{
		Capacity: s.Capacity(r.machine), Allocatable: s.Allocatable(r.machine),
		MemoryPressure: r.monitor.Has(v1.NodeMemoryPressure), DiskPressure: r.monitor.Has(v1.NodeDiskPressure), PIDPressure: r.monitor.Has(v1.NodePIDPressure),
	}
}

// run follows the settings and watches for pressure until ctx ends. nodes is an informer of this node alone.
func (r *resources) run(ctx context.Context, a *agent.Agent, nodes cache.SharedInformer) error {
	r.agent = a
	_, err := nodes.AddEventHandler(controller.Changes(func(_, node *v1.Node) { r.live.Follow(node) }))
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("watch the node's labels: %w", err)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return r.source.Run(ctx, r.live.Refresh) })
	group.Go(func() error { return r.monitor.Run(ctx, a) })
	return group.Wait()
}

// machine is the node's size: its cgroup's limits, or else the machine's own.
func (n *realNode) machine() (settings.Machine, error) {
	var system unix.Sysinfo_t
	if err := unix.Sysinfo(&system); err != nil {
		return settings.Machine{}, fmt.Errorf("read the machine's size: %w", err)
	}
	pids, err := maxTasks()
	return settings.Machine{
		MilliCPU: cmp.Or(n.MilliCPU, int64(goruntime.NumCPU())*1000),
		Memory:   cmp.Or(n.Memory, int64(system.Totalram)*int64(system.Unit)),
		PIDs:     pids,
	}, err
}

// maxTasks is the lower of the kernel's two bounds on processes and threads.
func maxTasks() (int64, error) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return 0, err
	}
	ids, idsErr := proc.SysctlInts("kernel.pid_max")
	threads, threadsErr := proc.SysctlInts("kernel.threads-max")
	if err := errors.Join(idsErr, threadsErr); err != nil {
		return 0, fmt.Errorf("read the machine's limits on processes: %w", err)
	}
	return int64(min(ids[0], threads[0])), nil
}
