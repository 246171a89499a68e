package kind

import (
	"fmt"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/client-go/tools/cache"
)

func (k *Of[T]) attributes(object runtime.Object) (labels.Set, fields.Set, error) {
	obj, ok := object.(T)
	if !ok {
		return nil, nil, fmt.Errorf("%T is not one of %s", object, k.Resource)
	}
	set := make(fields.Set, len(k.Fields)+2)
	set["metadata.name"] = obj.GetName()
	if !k.ClusterScoped {
		set["metadata.namespace"] = obj.GetNamespace()
	}
	for name, value := range k.Fields {
		set[name] = value(obj)
	}
	return obj.GetLabels(), set, nil
}

func (k *Of[T]) predicate(label labels.Selector, field fields.Selector) storage.SelectionPredicate {
	p := storage.SelectionPredicate{Label: label, Field: field, GetAttrs: k.attributes}
	if k.IndexedField != "" {
		p.IndexFields = []string{k.IndexedField}
	}
	return p
}

func (k *Of[T]) storeOptions(getter generic.RESTOptionsGetter) *generic.StoreOptions {
	options := &generic.StoreOptions{RESTOptions: getter, AttrFunc: k.attributes}
	if value := k.Fields[k.IndexedField]; value != nil {
		options.TriggerFunc = storage.IndexerFuncs{k.IndexedField: func(obj runtime.Object) string { return value(obj.(T)) }}
		options.Indexers = &cache.Indexers{
			storage.FieldIndex(k.IndexedField): func(obj any) ([]string, error) { return []string{value(obj.(T))}, nil },
		}
	}
	return options
}
