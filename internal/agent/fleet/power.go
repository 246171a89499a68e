package fleet

import "context"

// power is one node's switch.
type power struct {
	// off has room for one order: to stop the pods first, or not.
	off  chan bool
	over chan struct{}
}

func newPower() power { return power{off: make(chan bool, 1), over: make(chan struct{})} }

// on is false of a node that does not exist.
func (m *member) on() bool {
	if m == nil {
		return false
	}
	select {
	case <-m.over:
		return false
	default:
		return true
	}
}

// run returns when ctx ends or the node is switched off.
func (m *member) run(ctx context.Context, fed []<-chan struct{}) error {
	defer close(m.over)
	defer m.runtime.Close()
	ctx, cut := context.WithCancel(ctx)
	defer cut()
	ended := make(chan error, 1)
	go func() { ended <- m.agent.Run(ctx, fed...) }()
	select {
	case err := <-ended:
		return err
	case clean := <-m.off:
		if clean {
			m.agent.Shutdown(ctx)
		}
	}
	cut()
	return <-ended
}

// switchOff returns once the node does nothing more.
func (m *member) switchOff(clean bool) {
	select {
	case m.off <- clean:
	default:
	}
	<-m.over
}
