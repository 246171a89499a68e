package settings

import (
	"reflect"
	"sync"
	"sync/atomic"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
	// LastGood is what Apply was last given, before the agent restarted.
	LastGood []Document
	// Apply puts settings into force. After an error it is given the last good ones again.
	Apply func(*Settings, []Document) error
}

// Live is the settings in force on one node.
type Live struct {
	config  Config
	current atomic.Pointer[Settings]
	node    atomic.Pointer[v1.Node]

	mu sync.Mutex
	// good are the documents in force, and tried the last that were seen.
	good, tried []Document
}

// NewLive starts from the last good settings, or the defaults if they no longer suit the node.
// It does not call Apply.
func NewLive(config Config) *Live {
	l := &Live{config: config, good: config.LastGood, tried: config.LastGood}
	s, _, err := Resolve(config.Machine, config.LastGood)
	if err != nil {
		s, l.good, l.tried = Default(config.Machine), nil, nil
	}
	l.current.Store(s)
	return l
}

// Current returns the settings in force.
func (l *Live) Current() *Settings { return l.current.Load() }

// Follow takes in the node's object, whose labels say which settings are for it.
func (l *Live) Follow(node *v1.Node) {
	l.node.Store(&v1.Node{ObjectMeta: metav1.ObjectMeta{Name: node.Name, Labels: node.Labels}})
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
		if err = l.config.Apply(s, documents); err != nil {
			if undoErr := l.config.Apply(l.Current(), l.good); undoErr != nil {
				l.config.Recorder.Eventf(node, v1.EventTypeWarning, Rejected, "Could not restore the last good settings: %v", undoErr)
			}
		}
	}
	if err != nil {
		l.config.Recorder.Eventf(node, v1.EventTypeWarning, Rejected, "The last good settings stay in force: %v", err)
		return
	}
	for _, warning := range warnings {
		l.config.Recorder.Event(node, v1.EventTypeWarning, Ignored, warning)
	}
	l.good = documents
	if old := l.current.Swap(s); !reflect.DeepEqual(old.Configz(), s.Configz()) {
		l.config.Recorder.Event(node, v1.EventTypeNormal, Applied, "New settings are in force; /configz shows them")
	}
}
