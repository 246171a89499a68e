package container

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/coracle/coracle/internal/runtime/inventory"
)

// sandboxOwn is this runtime's part of a sandbox.
type sandboxOwn struct {
	// changing is held to stop, resize or remove the sandbox, and for reading to create a container in it.
	changing sync.RWMutex
	record   atomic.Pointer[sandboxRecord]
	// pausePID holds the pod's PID namespace, if its containers share one.
	pausePID int
}

func (s *sandboxOwn) config() *cri.PodSandboxConfig { return s.record.Load().Config }
func (s *sandboxOwn) cgroup() string                { return s.config().GetLinux().GetCgroupParent() }
func (s *sandboxOwn) sharesPIDs() bool              { return sharesPIDs(s.config()) }

func namespaceModes(config *cri.PodSandboxConfig) *cri.NamespaceOption {
	return config.GetLinux().GetSecurityContext().GetNamespaceOptions()
}

func sharesPIDs(config *cri.PodSandboxConfig) bool {
	modes := namespaceModes(config)
	return modes != nil && modes.Pid == cri.NamespaceMode_POD
}

func hostNetwork(config *cri.PodSandboxConfig) bool {
	return namespaceModes(config).GetNetwork() == cri.NamespaceMode_NODE
}

func hostIPC(config *cri.PodSandboxConfig) bool {
	return namespaceModes(config).GetIpc() == cri.NamespaceMode_NODE
}

// readyMark exists from a sandbox's making until its stop, or the node's.
func (r *Runtime) readyMark(id string) string { return filepath.Join(r.layout.Live(id), "ready") }

// RunPodSandbox implements runtime.Runtime.
func (r *Runtime) RunPodSandbox(ctx context.Context, config *cri.PodSandboxConfig, handler string) (string, error) {
	switch users := namespaceModes(config).GetUsernsOptions(); {
	case handler != "" && handler != "runc":
		return "", fmt.Errorf("no runtime for %q is configured", handler)
	case users != nil && users.Mode != cri.NamespaceMode_NODE:
		return "", errors.New("the runtime does not support user namespaces (hostUsers: false)")
	case !filepath.IsAbs(config.GetLinux().GetCgroupParent()):
		return "", errors.New("the sandbox has no cgroup")
	}
	id := inventory.NewID()
	ctx = context.WithoutCancel(ctx) // it is quick, and must end either whole or undone
	s, err := r.makeSandbox(ctx, id, config)
	if err != nil {
		return "", errors.Join(err, r.keeper.Signal(ctx, id, unix.SIGKILL), r.network.Detach(id), r.discard(id),
			r.removeUnusedCgroup(config.GetMetadata().GetUid(), config.Linux.CgroupParent))
	}
	r.AddSandbox(s)
	return id, r.weighAfterChangeTo(s)
}

func (r *Runtime) makeSandbox(ctx context.Context, id string, config *cri.PodSandboxConfig) (_ *sandbox, err error) {
	rec := sandboxRecord{Config: config, CreatedAt: time.Now().UnixNano()}
	if err := r.makeDirs(id); err != nil {
		return nil, err
	}
	if err := makePodCgroup(config.Linux.CgroupParent, config.Linux.Resources, r.podPIDs.Load()); err != nil {
		return nil, err
	}
	if err := r.makeNamespaces(id, config); err != nil {
		return nil, err
	}
	if err := r.writeSharedFiles(id, config); err != nil {
		return nil, err
	}
	if rec.Address, err = r.connect(id, config); err != nil {
		return nil, fmt.Errorf("failed to setup network for sandbox %q: %w", id, err)
	}
	pausePID, err := r.startPause(ctx, id, config)
	if err != nil {
		return nil, err
	}
	return newSandbox(id, rec, pausePID), errors.Join(os.WriteFile(r.readyMark(id), nil, 0o600), r.save(id, record{Sandbox: &rec}))
}

func (r *Runtime) startPause(ctx context.Context, id string, config *cri.PodSandboxConfig) (pid int, err error) {
	if !sharesPIDs(config) {
		return 0, nil
	}
	var kinds []string
	for _, ns := range ownNamespaces(config) {
		kinds = append(kinds, ns.name)
	}
	state, err := r.keeper.Pause(ctx, id, kinds)
	if state.StartError != "" {
		err = errors.New(state.StartError)
	}
	return state.PID, err
}

// StopPodSandbox implements runtime.Runtime.
func (r *Runtime) StopPodSandbox(ctx context.Context, id string) error {
	s, err := r.Sandbox(id)
	if err != nil {
		return nil
	}
	s.Own.changing.Lock()
	defer s.Own.changing.Unlock()
	return r.stopSandbox(ctx, s)
}

func (r *Runtime) stopSandbox(ctx context.Context, s *sandbox) error {
	var stops errgroup.Group
	for _, c := range r.ContainersOf(s) {
		stops.Go(func() error { return r.StopContainer(ctx, c.ID, 0) })
	}
	if s.Own.sharesPIDs() {
		stops.Go(func() error { return r.keeper.Signal(ctx, s.ID, unix.SIGKILL) })
	}
	if err := errors.Join(stops.Wait(), r.network.Detach(s.ID)); err != nil {
		return err
	}
	if err := errors.Join(os.RemoveAll(r.readyMark(s.ID)), r.discardLive(s.ID)); err != nil {
		return err
	}
	s.MarkStopped()
	return r.weighAfterChangeTo(s)
}

// RemovePodSandbox implements runtime.Runtime.
func (r *Runtime) RemovePodSandbox(ctx context.Context, id string) error {
	s, err := r.Sandbox(id)
	if err != nil {
		return nil
	}
	s.Own.changing.Lock()
	defer s.Own.changing.Unlock()
	if err := r.stopSandbox(ctx, s); err != nil {
		return err
	}
	for _, c := range r.ContainersOf(s) {
		if err := r.RemoveContainer(ctx, c.ID); err != nil {
			return err
		}
	}
	if err := r.discard(id); err != nil {
		return err
	}
	r.ForgetSandbox(s)
	return r.removeUnusedCgroup(s.PodUID, s.Own.cgroup())
}

func (r *Runtime) removeUnusedCgroup(podUID, path string) error {
	if len(r.OfPod(podUID)) > 0 {
		return nil
	}
	return removeCgroup(path)
}

// UpdatePodSandboxResources implements runtime.Runtime.
func (r *Runtime) UpdatePodSandboxResources(_ context.Context, request *cri.UpdatePodSandboxResourcesRequest) (*cri.UpdatePodSandboxResourcesResponse, error) {
	s, err := r.ReadySandbox(request.PodSandboxId)
	if err != nil {
		return nil, err
	}
	s.Own.changing.Lock()
	defer s.Own.changing.Unlock()
	if err := resizeCgroup(s.Own.cgroup(), request.Resources); err != nil {
		return nil, err
	}
	rec := *s.Own.record.Load()
	rec.Config = proto.CloneOf(rec.Config)
	rec.Config.Linux.Resources = request.Resources
	s.Own.record.Store(&rec)
	return &cri.UpdatePodSandboxResourcesResponse{}, errors.Join(r.save(s.ID, record{Sandbox: &rec}), r.weighAfterChangeTo(s))
}
