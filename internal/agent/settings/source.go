package settings

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	informers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/coracle/coracle/internal/controller"
)

// The ConfigMap of node settings. Its keys name groups of nodes, and may end in ".yaml".
const (
	Namespace = metav1.NamespaceSystem
	Name      = "node-settings"
	// GroupLabel puts a node in a group of that name.
	GroupLabel = "coracle.dev/node-group"
)

// Groups lists the groups that a node is in. A later one's settings override an earlier one's.
func Groups(node *v1.Node) []string {
	groups := []string{"all", "worker"}
	if hasRole(node.Labels, "control-plane") {
		groups[1] = "control-plane"
	}
	if group := node.Labels[GroupLabel]; group != "" {
		groups = append(groups, group)
	}
	return append(groups, node.Name)
}

// Keys lists the keys of a ConfigMap's text and binary data.
func Keys(configMap *v1.ConfigMap) []string {
	return slices.Concat(slices.Sorted(maps.Keys(configMap.Data)), slices.Sorted(maps.Keys(configMap.BinaryData)))
}

// GroupOf is the group that a key of the ConfigMap is for.
func GroupOf(key string) string {
	return strings.TrimSuffix(strings.TrimSuffix(key, ".yaml"), ".yml")
}

// Source watches the ConfigMaps that hold settings. Many nodes can share one.
type Source struct {
	own, openShift cache.SharedIndexInformer
}

// NewSource makes a Source, which also reads OpenShift's ConfigMaps if asked.
func NewSource(client kubernetes.Interface, openShift bool) *Source {
	s := &Source{own: informers.NewFilteredConfigMapInformer(client, Namespace, 0, nil,
		func(options *metav1.ListOptions) { options.FieldSelector = "metadata.name=" + Name })}
	if openShift {
		s.openShift = informers.NewConfigMapInformer(client, OpenShiftNamespace, 0, nil)
	}
	return s
}

func (s *Source) informers() []cache.SharedIndexInformer {
	if s.openShift == nil {
		return []cache.SharedIndexInformer{s.own}
	}
	return []cache.SharedIndexInformer{s.own, s.openShift}
}

// Run calls changed once the ConfigMaps are known and after each change to them, until ctx ends.
func (s *Source) Run(ctx context.Context, changed func()) error {
	var running sync.WaitGroup
	defer running.Wait()
	var synced []cache.DoneChecker
	for _, informer := range s.informers() {
		if _, err := informer.AddEventHandler(controller.Changes(func(_, _ *v1.ConfigMap) { changed() })); err != nil {
			return err
		}
		synced = append(synced, informer.HasSyncedChecker())
	}
	for _, informer := range s.informers() {
		running.Go(func() { informer.RunWithContext(ctx) })
	}
	if cache.WaitFor(ctx, "", synced...) {
		changed()
	}
	return nil
}

// documents returns those that apply to a node, in order, once the ConfigMaps are known.
func (s *Source) documents(node *v1.Node) (documents []Document, known bool) {
	for _, informer := range s.informers() {
		if !informer.HasSynced() {
			return nil, false
		}
	}
	if s.openShift != nil {
		documents = find(s.openShift, OpenShiftNamespace, openShiftConfigMap(node.Labels), GroupOf(OpenShiftKey))
	}
	for _, group := range Groups(node) {
		documents = append(documents, find(s.own, Namespace, Name, group)...)
	}
	return documents, true
}

func find(informer cache.SharedInformer, namespace, name, group string) (documents []Document) {
	found, exists, _ := informer.GetStore().GetByKey(namespace + "/" + name) // a store in memory has no errors
	if !exists {
		return nil
	}
	configMap := found.(*v1.ConfigMap)
	for _, key := range Keys(configMap) {
		if GroupOf(key) == group {
			text := append([]byte(configMap.Data[key]), configMap.BinaryData[key]...) // a key is in only one
			documents = append(documents, Document{Namespace: namespace, Name: name, Key: key, Text: text})
		}
	}
	return documents
}
