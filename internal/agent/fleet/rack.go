package fleet

import (
	"context"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
)

// Rack holds simulated nodes that are switched on and off while a cluster runs.
// Those that are switched on together make one fleet.
type Rack struct {
	config  Config
	running context.Context
	fleets  *errgroup.Group

	mu      sync.Mutex
	members map[string]*member
}

// NewRack makes an empty rack, whatever config's Nodes are. It runs until ctx ends; then call Wait.
func NewRack(ctx context.Context, config Config) *Rack {
	r := &Rack{config: config, members: map[string]*member{}}
	r.fleets, r.running = errgroup.WithContext(ctx)
	return r
}

// On starts those of the nodes that are not running. It does not wait until they have registered.
func (r *Rack) On(nodes ...Node) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.running.Err() != nil {
		return errors.New("the simulated nodes are stopping")
	}
	config := r.config
	config.Nodes = slices.DeleteFunc(slices.Clone(nodes), func(node Node) bool { return r.members[node.Name].on() })
	if len(config.Nodes) == 0 {
		return nil
	}
	f, err := prepare(r.running, config)
	if err != nil {
		return err
	}
	for name, m := range f.members {
		r.members[name] = m
	}
	r.fleets.Go(func() error { return f.run(r.running) })
	return nil
}

// Off returns once the node does nothing more. A clean shutdown first stops its
// pods and reports that; otherwise it is a power cut.
func (r *Rack) Off(name string, clean bool) {
	if m := r.member(name); m != nil {
		m.switchOff(clean)
	}
}

// IsOn says whether the node runs.
func (r *Rack) IsOn(name string) bool { return r.member(name).on() }

func (r *Rack) member(name string) *member {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.members[name]
}

// Wait returns once the rack's context has ended or a node has failed, and every node has stopped.
func (r *Rack) Wait() error {
	<-r.running.Done()
	r.mu.Lock() // lets an On that is under way finish
	defer r.mu.Unlock()
	return r.fleets.Wait()
}
