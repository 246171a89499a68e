package supervisor

import (
	"errors"
	"io"
	"os"
)

const gateOpen = "ok"

// Gate lets a parent wait until its child has set itself up, or hear why it could not.
type Gate struct {
	// Child is the end to hand to the child, which gives it to Report.
	Child  *os.File
	parent *os.File
}

// NewGate makes a gate.
func NewGate() (*Gate, error) {
	parent, child, err := os.Pipe()
	return &Gate{Child: child, parent: parent}, err
}

// Wait returns what the child reports. The child must have started.
func (g *Gate) Wait() error {
	if err := g.Child.Close(); err != nil {
		return err
	}
	said, err := io.ReadAll(g.parent)
	switch {
	case err != nil:
		return err
	case len(said) == 0:
		return errors.New("it ended while starting")
	case string(said) != gateOpen:
		return errors.New(string(said))
	}
	return nil
}

// Close releases both ends.
func (g *Gate) Close() {
	_, _ = g.Child.Close(), g.parent.Close()
}

// Report tells the parent how setting up went, and returns outcome.
func Report(gate *os.File, outcome error) error {
	text := gateOpen
	if outcome != nil {
		text = outcome.Error()
	}
	// A parent that was interrupted does not listen, and the child goes on without it.
	_, _ = gate.WriteString(text)
	_ = gate.Close()
	return outcome
}
