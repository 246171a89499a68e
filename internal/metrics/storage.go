package metrics

import (
	"cmp"
	"context"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/endpoints/request"
	quota "k8s.io/apiserver/pkg/quota/v1"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"
	api "k8s.io/metrics/pkg/apis/metrics"
	metricsv1 "k8s.io/metrics/pkg/apis/metrics/v1"
	"k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/coracle/coracle/internal/timescale"
)

// AddToScheme registers the API's types.
func AddToScheme(scheme *runtime.Scheme) error {
	builder := runtime.NewSchemeBuilder(api.AddToScheme, metricsv1.AddToScheme, v1beta1.AddToScheme)
	return builder.AddToScheme(scheme)
}

// Stores returns the API's storage, by version and resource.
func Stores(factory informers.SharedInformerFactory, agents Agents, scale timescale.Scale) map[schema.GroupVersion]map[string]rest.Storage {
	nodes, pods := factory.Core().V1().Nodes(), factory.Core().V1().Pods()
	s := survey{meter: newMeter(agents, scale), nodes: nodes.Lister(), pods: pods.Lister()}
	resources := map[string]rest.Storage{
		"nodes": &storage[*v1.Node, api.NodeMetrics]{
			singular: "node", objects: nodes.Informer().GetIndexer(), measure: s.ofNodes,
			listOf: func(items []api.NodeMetrics) runtime.Object { return &api.NodeMetricsList{Items: items} },
		},
		"pods": &storage[*v1.Pod, api.PodMetrics]{
			singular: "pod", namespaced: true, objects: pods.Informer().GetIndexer(), measure: s.ofPods,
			listOf: func(items []api.PodMetrics) runtime.Object { return &api.PodMetricsList{Items: items} },
		},
	}
	return map[schema.GroupVersion]map[string]rest.Storage{metricsv1.SchemeGroupVersion: resources, v1beta1.SchemeGroupVersion: maps.Clone(resources)}
}

// storage serves the metrics M of the objects O. *M is a runtime.Object.
type storage[O metav1.Object, M any] struct {
	singular   string
	namespaced bool
	objects    cache.Indexer
	measure    func(context.Context, []O) ([]M, error)
	listOf     func([]M) runtime.Object
}

func (s *storage[O, M]) New() runtime.Object     { return any(new(M)).(runtime.Object) }
func (s *storage[O, M]) NewList() runtime.Object { return s.listOf(nil) }
func (s *storage[O, M]) NamespaceScoped() bool   { return s.namespaced }
func (s *storage[O, M]) Destroy()                {}

// GetSingularName is empty, which makes clients use the kind: `kubectl get podmetrics`.
func (s *storage[O, M]) GetSingularName() string { return "" }

func (s *storage[O, M]) Get(ctx context.Context, name string, _ *metav1.GetOptions) (runtime.Object, error) {
	key := cache.NewObjectName(request.NamespaceValue(ctx), name).String()
	object, found, err := s.objects.GetByKey(key)
	if err != nil {
		return nil, err
	} else if !found {
		return nil, apierrors.NewNotFound(schema.GroupResource{Resource: s.singular}, key)
	}
	items, err := s.measure(ctx, []O{object.(O)})
	if err != nil {
		return nil, err
	} else if len(items) == 0 {
		return nil, apierrors.NewNotFound(api.Resource(s.singular+"metrics"), key)
	}
	return any(&items[0]).(runtime.Object), nil
}

func (s *storage[O, M]) List(ctx context.Context, options *internalversion.ListOptions) (runtime.Object, error) {
	selector := labels.Everything()
	if options.LabelSelector != nil {
		selector = options.LabelSelector
	}
	var objects []O
	err := cache.ListAllByNamespace(s.objects, request.NamespaceValue(ctx), selector, func(item any) {
		object := item.(O)
		names := metav1.ObjectMeta{Name: object.GetName(), Namespace: object.GetNamespace()}
		if options.FieldSelector == nil || options.FieldSelector.Matches(generic.ObjectMetaFieldsSet(&names, s.namespaced)) {
			objects = append(objects, object)
		}
	})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(objects, func(a, b O) int {
		return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	})
	items, err := s.measure(ctx, objects)
	return s.listOf(append([]M{}, items...)), err
}

func (s *storage[O, M]) ConvertToTable(_ context.Context, object, _ runtime.Object) (*metav1.Table, error) {
	table := &metav1.Table{ColumnDefinitions: []metav1.TableColumnDefinition{
		{Name: "Name", Type: "string", Format: "name"},
		{Name: "cpu", Type: "string", Format: "quantity"},
		{Name: "memory", Type: "string", Format: "quantity"},
		{Name: "Window", Type: "string", Format: "duration"},
	}}
	addRow := func(item runtime.Object) error {
		table.Rows = append(table.Rows, metav1.TableRow{Cells: cells(item), Object: runtime.RawExtension{Object: item}})
		return nil
	}
	if meta.IsListType(object) {
		return table, meta.EachListItem(object, addRow)
	}
	return table, addRow(object)
}

func cells(item runtime.Object) []any {
	if node, ok := item.(*api.NodeMetrics); ok {
		return []any{node.Name, node.Usage.Cpu().String(), node.Usage.Memory().String(), node.Window.Duration.String()}
	}
	pod, total := item.(*api.PodMetrics), v1.ResourceList{}
	for _, container := range pod.Containers {
		total = quota.Add(total, container.Usage)
	}
	return []any{pod.Name, total.Cpu().String(), total.Memory().String(), pod.Window.Duration.String()}
}
