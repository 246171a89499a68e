// Package placement decides where a pod goes. It is the scheduler's core: a
// function of a Snapshot with no clock and no I/O, which gives each node's typed
// verdict and scores, using upstream's default plugins and weights.
//
// A snapshot keeps running counts, so a decision's cost follows the number of
// nodes and not the number of pods already placed.
package placement

import (
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

type key = types.NamespacedName

func keyOf(obj metav1.Object) key { return key{Namespace: obj.GetNamespace(), Name: obj.GetName()} }

// Snapshot is a cluster as the scheduler sees it. It never changes the objects
// that it is given, and they must not change afterwards. Even deciding fills
// its caches, so only one goroutine may use it at a time.
type Snapshot struct {
	// nodes also has a blank entry for each missing node that a pod names.
	nodes map[string]*node
	// ordered has the nodes that exist, by name.
	ordered    []*node
	topologies map[string]*topology
	// imageSpread counts the nodes that hold each image.
	imageSpread map[string]int
	classes     []*class
	// scratch is memory that each decision uses anew.
	scratch struct {
		feasible []int32
		scores   []int64
		counts   []int32
		seen     []bool
	}

	pods        map[key]*resident
	nominations map[key]*nomination
	census      census
	terms       heldTerms
	peers       peers
	storage     storage
	namespaces  namespaceLabels
	budgets     map[string]map[string]*policyv1.PodDisruptionBudget
}

// NewSnapshot makes a snapshot that holds the given objects: see Set.
func NewSnapshot(objects ...metav1.Object) *Snapshot {
	s := &Snapshot{
		nodes:       map[string]*node{},
		topologies:  map[string]*topology{},
		imageSpread: map[string]int{},
		pods:        map[key]*resident{},
		nominations: map[key]*nomination{},
		terms:       newHeldTerms(),
		peers:       newPeers(),
		storage:     newStorage(),
		namespaces:  namespaceLabels{},
		budgets:     map[string]map[string]*policyv1.PodDisruptionBudget{},
	}
	s.census = newCensus(s.namespaces)
	for _, obj := range objects {
		s.Set(obj)
	}
	return s
}

// Set adds or replaces a Node, Pod, Namespace, Service, ReplicaSet,
// ReplicationController, StatefulSet, PersistentVolume, PersistentVolumeClaim,
// StorageClass or PodDisruptionBudget. No other kind bears on placement.
//
// A pod takes room on its node until it finishes. One with no node holds room
// on its nominated node, if it has one.
func (s *Snapshot) Set(obj metav1.Object) Change { return s.apply(obj, true) }

// Remove takes away what Set, Assign or Nominate added under obj's kind and
// name. The pods of a removed node count for nothing unless it comes back.
func (s *Snapshot) Remove(obj metav1.Object) Change { return s.apply(obj, false) }

func (s *Snapshot) apply(obj metav1.Object, present bool) Change {
	switch obj := obj.(type) {
	case *corev1.Node:
		if present {
			return s.setNode(obj)
		}
		return s.removeNode(obj.Name)
	case *corev1.Pod:
		if present {
			return s.setPod(obj)
		}
		return s.replacePod(keyOf(obj), nil, nil)
	case *corev1.Namespace:
		return s.setNamespace(obj, present)
	case *corev1.Service:
		s.peers.setService(obj, present)
	case *corev1.ReplicationController:
		s.peers.setController("ReplicationController", obj, &metav1.LabelSelector{MatchLabels: obj.Spec.Selector}, present)
	case *appsv1.ReplicaSet:
		s.peers.setController("ReplicaSet", obj, obj.Spec.Selector, present)
	case *appsv1.StatefulSet:
		s.peers.setController("StatefulSet", obj, obj.Spec.Selector, present)
	case *corev1.PersistentVolume:
		s.storage.setVolume(obj, present)
		return Change{lifts: volumeCodes}
	case *corev1.PersistentVolumeClaim:
		put(s.storage.claims, keyOf(obj), obj, present)
		return Change{lifts: volumeCodes, claim: keyOf(obj)}
	case *storagev1.StorageClass:
		put(s.storage.classes, obj.Name, obj, present)
		return Change{lifts: volumeCodes}
	case *policyv1.PodDisruptionBudget:
		putNested(s.budgets, obj.Namespace, obj.Name, obj, present)
	}
	return Change{}
}

func (s *Snapshot) setNamespace(namespace *corev1.Namespace, present bool) Change {
	old := s.namespaces[namespace.Name]
	put(s.namespaces, namespace.Name, labels.Set(namespace.Labels), present)
	if maps.Equal(old, s.namespaces[namespace.Name]) {
		return Change{}
	}
	s.census.relabelled(namespace.Name)
	return Change{lifts: neighbourCodes}
}

// Clone returns a snapshot that can change without affecting this one.
func (s *Snapshot) Clone() *Snapshot {
	c := NewSnapshot()
	maps.Copy(c.namespaces, s.namespaces)
	for namespace, budgets := range s.budgets {
		c.budgets[namespace] = maps.Clone(budgets)
	}
	c.peers.copyFrom(&s.peers)
	c.storage.copyFrom(&s.storage)
	for _, n := range s.ordered {
		c.setNode(n.object)
	}
	for key, pod := range s.pods {
		c.replacePod(key, pod, nil)
	}
	for key, nominated := range s.nominations {
		c.replacePod(key, nil, nominated)
	}
	return c
}

func put[K comparable, V any](m map[K]V, k K, v V, present bool) {
	if present {
		m[k] = v
	} else {
		delete(m, k)
	}
}

// putNested keeps no empty inner map.
func putNested[A, B comparable, V any](m map[A]map[B]V, a A, b B, v V, present bool) {
	inner := m[a]
	if inner == nil {
		inner = map[B]V{}
	}
	put(inner, b, v, present)
	put(m, a, inner, len(inner) > 0)
}

// count keeps no zero entry.
func count[K comparable](m map[K]int, k K, delta int) {
	n := m[k] + delta
	put(m, k, n, n != 0)
}
