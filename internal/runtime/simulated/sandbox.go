package simulated

import (
	"context"
	"fmt"
	"net/netip"
	"time"

	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/coracle/coracle/internal/runtime/inventory"
)

type sandbox = inventory.Sandbox[sandboxOwn]

type sandboxOwn struct {
	// address is unset on the node's network, and once the sandbox has stopped. Runtime.mu guards it.
	address netip.Addr
}

// RunPodSandbox implements runtime.Runtime.
func (r *Runtime) RunPodSandbox(_ context.Context, config *cri.PodSandboxConfig, _ string) (_ string, err error) {
	var address netip.Addr
	var text string
	if config.GetLinux().GetSecurityContext().GetNamespaceOptions().GetNetwork() != cri.NamespaceMode_NODE {
		if address, err = r.takeAddress(); err != nil {
			return "", err
		}
		text = address.String()
	}
	s := inventory.NewSandbox[sandboxOwn](inventory.NewID(), config, time.Now().UnixNano(), text)
	s.Own.address = address
	r.AddSandbox(s)
	return s.ID, nil
}

// takeAddress leaves out the first two addresses of the range and its last.
func (r *Runtime) takeAddress() (netip.Addr, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for range 1 << (r.addresses.Addr().BitLen() - r.addresses.Bits()) {
		if r.last = r.last.Next(); !r.addresses.Contains(r.last.Next()) {
			r.last = r.addresses.Addr().Next().Next()
		}
		if !r.used[r.last] {
			r.used[r.last] = true
			return r.last, nil
		}
	}
	return netip.Addr{}, fmt.Errorf("no IP addresses available in range %s", r.addresses)
}

// StopPodSandbox implements runtime.Runtime.
func (r *Runtime) StopPodSandbox(_ context.Context, id string) error {
	if s, err := r.Sandbox(id); err == nil {
		r.stopSandbox(s)
	}
	return nil
}

func (r *Runtime) stopSandbox(s *sandbox) {
	for _, c := range r.ContainersOf(s) {
		r.exit(c, killedCode)
	}
	s.MarkStopped()
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.used, s.Own.address)
	s.Own.address = netip.Addr{}
}

// RemovePodSandbox implements runtime.Runtime.
func (r *Runtime) RemovePodSandbox(_ context.Context, id string) error {
	if s, err := r.Sandbox(id); err == nil {
		r.stopSandbox(s)
		r.ForgetSandbox(s)
	}
	return nil
}

// UpdatePodSandboxResources implements runtime.Runtime.
func (r *Runtime) UpdatePodSandboxResources(_ context.Context, request *cri.UpdatePodSandboxResourcesRequest) (*cri.UpdatePodSandboxResourcesResponse, error) {
	_, err := r.ReadySandbox(request.PodSandboxId)
	return &cri.UpdatePodSandboxResourcesResponse{}, err
}
