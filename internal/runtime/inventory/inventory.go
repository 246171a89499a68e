// Package inventory is a runtime's memory of its sandboxes and containers. It
// answers the lists and statuses of CRI for the real runtime and the simulated one.
package inventory

import (
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/coracle/coracle/internal/runtime"
)

// Inventory holds sandboxes and containers, each with a value of the runtime's
// own: an S or a C. Its zero value is empty.
type Inventory[S, C any] struct {
	notify atomic.Pointer[func(podUID string)]

	mu         sync.RWMutex
	sandboxes  map[string]*Sandbox[S]
	containers map[string]*Container[C]
	pods       map[string]*pod[S, C]
}

type pod[S, C any] struct {
	sandboxes  []*Sandbox[S]
	containers []*Container[C]
}

// NewID returns an ID for a sandbox or container, in the form that other runtimes use.
func NewID() string {
	var id [32]byte
	_, _ = rand.Read(id[:]) // it never fails
	return hex.EncodeToString(id[:])
}

// OnChange implements runtime.Runtime.
func (inv *Inventory[S, C]) OnChange(notify func(podUID string)) { inv.notify.Store(&notify) }

// Changed tells the agent that something of a pod changed.
func (inv *Inventory[S, C]) Changed(podUID string) {
	if notify := inv.notify.Load(); notify != nil {
		(*notify)(podUID)
	}
}

// AddSandbox makes a sandbox known.
func (inv *Inventory[S, C]) AddSandbox(s *Sandbox[S]) {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	if inv.pods == nil {
		inv.pods, inv.sandboxes, inv.containers = map[string]*pod[S, C]{}, map[string]*Sandbox[S]{}, map[string]*Container[C]{}
	}
	p := inv.pods[s.PodUID]
	if p == nil {
		p = new(pod[S, C])
		inv.pods[s.PodUID] = p
	}
	p.sandboxes = append(p.sandboxes, s)
	inv.sandboxes[s.ID] = s
}

// AddContainer makes a container of a known sandbox known.
func (inv *Inventory[S, C]) AddContainer(c *Container[C]) error {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	if inv.sandboxes[c.SandboxID] == nil {
		return notFound("sandbox", c.SandboxID)
	}
	p := inv.pods[c.PodUID]
	p.containers = append(p.containers, c)
	inv.containers[c.ID] = c
	return nil
}

// ForgetSandbox drops a sandbox with its containers.
func (inv *Inventory[S, C]) ForgetSandbox(s *Sandbox[S]) {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	inv.forgetContainers(s.PodUID, func(c *Container[C]) bool { return c.SandboxID == s.ID })
	delete(inv.sandboxes, s.ID)
	if p := inv.pods[s.PodUID]; p != nil {
		if p.sandboxes = slices.DeleteFunc(p.sandboxes, func(other *Sandbox[S]) bool { return other == s }); len(p.sandboxes) == 0 {
			delete(inv.pods, s.PodUID)
		}
	}
}

// ForgetContainer drops a container.
func (inv *Inventory[S, C]) ForgetContainer(c *Container[C]) {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	inv.forgetContainers(c.PodUID, func(other *Container[C]) bool { return other == c })
}

func (inv *Inventory[S, C]) forgetContainers(podUID string, gone func(*Container[C]) bool) {
	if p := inv.pods[podUID]; p != nil {
		p.containers = slices.DeleteFunc(p.containers, func(c *Container[C]) bool {
			if gone(c) {
				delete(inv.containers, c.ID)
			}
			return gone(c)
		})
	}
}

// Sandbox finds a sandbox, or wraps runtime.ErrNotFound.
func (inv *Inventory[S, C]) Sandbox(id string) (*Sandbox[S], error) {
	inv.mu.RLock()
	defer inv.mu.RUnlock()
	if s := inv.sandboxes[id]; s != nil {
		return s, nil
	}
	return nil, notFound("sandbox", id)
}

// ReadySandbox finds a sandbox that can take containers.
func (inv *Inventory[S, C]) ReadySandbox(id string) (*Sandbox[S], error) {
	s, err := inv.Sandbox(id)
	if err == nil && !s.Ready() {
		return nil, fmt.Errorf("sandbox %s is not running", id)
	}
	return s, err
}

// Container finds a container, or wraps runtime.ErrNotFound.
func (inv *Inventory[S, C]) Container(id string) (*Container[C], error) {
	inv.mu.RLock()
	defer inv.mu.RUnlock()
	if c := inv.containers[id]; c != nil {
		return c, nil
	}
	return nil, notFound("container", id)
}

// ContainerIn finds a container that is in this state.
func (inv *Inventory[S, C]) ContainerIn(id string, state cri.ContainerState) (*Container[C], error) {
	c, err := inv.Container(id)
	if err == nil && c.Status().State != state {
		return nil, fmt.Errorf("container is in %s state", c.Status().State)
	}
	return c, err
}

func notFound(kind, id string) error { return fmt.Errorf("%s %q: %w", kind, id, runtime.ErrNotFound) }
