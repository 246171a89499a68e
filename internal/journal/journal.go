// Package journal remembers why recent pods went, who removed them and what came
// next, none of which the API keeps. It is bounded, and lives in the control plane's memory.
package journal

import (
	"encoding/json"
	"net/http"
	"strings"
	"sync"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/lru"

	"github.com/coracle/coracle/internal/podstatus"
)

// Path is where the journal is served. With the parameters namespace and name it gives an Entry, or null.
const Path = "/coracle/journal"

// Capacity is how many pods it remembers.
const Capacity = 5000

// Entry is the end of one pod.
type Entry struct {
	UID  types.UID `json:"uid"`
	Node string    `json:"node,omitempty"`
	// Owner is its controller, if it had one.
	Owner *metav1.OwnerReference `json:"owner,omitempty"`
	// At is when it finished or its deletion began, and Decision is why.
	At time.Time `json:"at"`
	Decision
	Request
	// Successor is the next pod that its owner made in its place.
	Successor string `json:"successor,omitempty"`
}

// Request is someone's deletion or eviction of a pod. It is empty for the control plane's own.
type Request struct {
	User string `json:"user,omitempty"`
	// Client is the program that the request says it came from.
	Client   string `json:"client,omitempty"`
	Eviction bool   `json:"eviction,omitempty"`
}

// Journal is safe for concurrent use. A nil one takes notes and forgets them.
type Journal struct {
	mu sync.Mutex
	// intents maps a pod's UID to its intent, entries its namespace and name to its *Entry,
	// and vacancies a place to the entries of the pods that have left it, oldest first.
	intents, entries, vacancies *lru.Cache
}

// intent is what is known of a removal before it shows in the pod.
type intent struct {
	decision Decision
	Request
}

// place is what a replacement has in common with the pod that it replaces.
type place struct {
	owner types.UID
	slot  string
}

// New makes an empty journal.
func New() *Journal {
	return &Journal{intents: lru.New(Capacity), entries: lru.New(Capacity), vacancies: lru.New(Capacity)}
}

// Decided notes why a controller is about to delete a pod.
func (j *Journal) Decided(pod metav1.Object, reason Reason, detail string) {
	j.intend(pod.GetUID(), func(i *intent) { i.decision = Decision{reason, detail} })
}

// Requested notes who has asked for a pod's deletion or eviction.
func (j *Journal) Requested(pod types.UID, r Request) {
	r.Client, _, _ = strings.Cut(r.Client, " ")
	r.User, r.Client = clip(r.User), clip(r.Client)
	j.intend(pod, func(i *intent) { i.Request = r })
}

// intend lets a later note replace an earlier one, whose request may have been refused.
func (j *Journal) intend(pod types.UID, note func(*intent)) {
	if j == nil {
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	i := get[intent](j.intents, pod)
	note(&i)
	j.intents.Add(pod, i)
}

// Observe follows the pods. For a new one old is nil; for a deleted one cur is. node looks one up, and may return nil.
func (j *Journal) Observe(old, cur *corev1.Pod, node func(name string) *corev1.Node) {
	if old != nil && cur != nil && old.UID != cur.UID {
		j.Observe(old, nil, node)
		old = nil
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	switch {
	case old == nil:
		j.arrived(cur)
	case cur == nil:
		j.departed(old, node)
		j.intents.Remove(old.UID)
	case !podstatus.Active(cur):
		j.departed(cur, node)
	}
}

func (j *Journal) departed(pod *corev1.Pod, node func(string) *corev1.Node) {
	key, intent := types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}, get[intent](j.intents, pod.UID)
	if entry := get[*Entry](j.entries, key); entry != nil && entry.UID == pod.UID {
		if intent.User != "" {
			entry.Request = intent.Request
		}
		return
	}
	entry := &Entry{
		UID: pod.UID, Node: pod.Spec.NodeName, Owner: metav1.GetControllerOf(pod), At: time.Now(),
		Decision: classify(pod, node(pod.Spec.NodeName), intent), Request: intent.Request,
	}
	j.entries.Add(key, entry)
	if entry.Owner != nil && entry.leavesVacancy(pod) {
		waiting := get[[]*Entry](j.vacancies, placeOf(pod))
		j.vacancies.Add(placeOf(pod), append(waiting[max(len(waiting)-maxVacancies, 0):], entry))
	}
}

// maxVacancies bounds the pods of one owner that wait for a successor.
const maxVacancies = 100

func (e *Entry) leavesVacancy(pod *corev1.Pod) bool {
	switch e.Reason {
	case ScaledDown, OwnerDeleted, NamespaceDeleted:
		return false
	case Finished:
		return pod.Status.Phase == corev1.PodFailed
	}
	return true
}

func (j *Journal) arrived(pod *corev1.Pod) {
	if metav1.GetControllerOfNoCopy(pod) == nil {
		return
	}
	at := placeOf(pod)
	switch waiting := get[[]*Entry](j.vacancies, at); len(waiting) {
	case 0:
	case 1:
		waiting[0].Successor = pod.Name
		j.vacancies.Remove(at)
	default:
		waiting[0].Successor = pod.Name
		j.vacancies.Add(at, waiting[1:])
	}
}

func placeOf(pod *corev1.Pod) place {
	owner := metav1.GetControllerOfNoCopy(pod)
	switch owner.Kind {
	case "StatefulSet":
		return place{owner.UID, pod.Name}
	case "DaemonSet":
		// The affinity names the pod's node even before it is bound.
		return place{owner.UID, pod.Spec.Affinity.String()}
	}
	return place{owner.UID, pod.Annotations[batchv1.JobCompletionIndexAnnotation]}
}

func get[V any](cache *lru.Cache, key any) V {
	found, _ := cache.Get(key)
	value, _ := found.(V)
	return value
}

// Find returns the entry of the last pod of that name that has ended, or nil.
func (j *Journal) Find(namespace, name string) *Entry {
	j.mu.Lock()
	defer j.mu.Unlock()
	if entry := get[*Entry](j.entries, types.NamespacedName{Namespace: namespace, Name: name}); entry != nil {
		return new(*entry)
	}
	return nil
}

func (j *Journal) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(j.Find(r.URL.Query().Get("namespace"), r.URL.Query().Get("name"))) // only a client that has gone can fail it
}
