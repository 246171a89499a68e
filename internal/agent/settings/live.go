package settings

import (
	"errors"
	"reflect"
	"sync"
	"sync/atomic"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"
)

// The reasons of a node's events about its settings.
const (
	Applied  = "NodeSettingsApplied"
	Rejected = "NodeSettingsRejected"
	Ignored  = "NodeSettingsIgnored"
)

// Config is what a node's live settings work with.
type Config struct {
	Machine  Machine
	Source   *Source
	Recorder record.EventRecorder
	// Apply readies the node for settings. After an error it is given the last good ones again.
	Apply func(*Settings) error
	// Changed is called when Current has a new answer.
	Changed func()
	// Keep, if set, stores the documents in force, to be LastGood when the agent restarts.
	Keep     func([]Document) error
	LastGood []Document
}

// Live is the settings in force on one node.
type Live struct {
	config  Config
	current atomic.Pointer[Settings]
	node    atomic.Pointer[v1.Node]

	mu sync.Mutex
	// tried are the last documents that were seen, good or bad.
	tried []Document
}

// NewLive applies the last good settings, or the defaults if those no longer suit the node.
func NewLive(config Config) (*Live, error) {
	l := &Live{config: config, tried: config.LastGood}
	s, _, err := Resolve(config.Machine, config.LastGood)
	if err != nil || config.Apply(s) != nil {
		s, l.tried = Default(config.Machine), nil // Refresh tries again, and says what is wrong
		err = config.Apply(s)
	}
	l.current.Store(s)
	return l, err
}

// Current returns the settings in force.
func (l *Live) Current() *Settings { return l.current.Load() }

// Follow takes in the node's object, whose labels say which settings are for it. It is nil once deleted.
func (l *Live) Follow(node *v1.Node) {
	l.node.Store(node)
	l.Refresh()
}

// Refresh follows a change to the ConfigMaps.
func (l *Live) Refresh() {
	l.mu.Lock()
	defer l.mu.Unlock()
	node := l.node.Load()
	if node == nil {
		return
	}
	if documents, known := l.config.Source.documents(node); known && !reflect.DeepEqual(documents, l.tried) {
		l.tried = documents
		l.try(documents, &v1.ObjectReference{Kind: "Node", Name: node.Name, UID: types.UID(node.Name)})
	}
}

func (l *Live) try(documents []Document, node *v1.ObjectReference) {
	s, warnings, err := Resolve(l.config.Machine, documents)
	if err == nil {
		if err = l.config.Apply(s); err == nil && l.config.Keep != nil {
			err = l.config.Keep(documents)
		}
		if err != nil {
			err = errors.Join(err, l.config.Apply(l.Current()))
		}
	}
	if err != nil {
		l.config.Recorder.Eventf(node, v1.EventTypeWarning, Rejected, "The last good settings stay in force: %v", err)
		return
	}
	for _, warning := range warnings {
		l.config.Recorder.Event(node, v1.EventTypeWarning, Ignored, warning)
	}
	if old := l.current.Swap(s); !reflect.DeepEqual(old.Configz(), s.Configz()) {
		l.config.Changed()
		l.config.Recorder.Event(node, v1.EventTypeNormal, Applied, "New settings are in force; /configz shows them")
	}
}
