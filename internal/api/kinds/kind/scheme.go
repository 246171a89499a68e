package kind

import (
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/conversion"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Install implements Kind. The stored type doubles as the internal version,
// so that nothing is converted on the way in or out.
func (k *Of[T]) Install(s *runtime.Scheme) error {
	gvk := k.GroupVersionKind()
	list, err := s.New(k.Version.WithKind(gvk.Kind + "List"))
	if err != nil {
		return fmt.Errorf("find the list type of %s: %w", gvk.Kind, err)
	}
	s.AddKnownTypes(Internal(k.Version.Group), newObject[T](), list)
	if k.Default != nil {
		s.AddTypeDefaultingFunc(newObject[T](), func(obj any) { k.Default(obj.(T)) })
	}
	labels := map[string]string{}
	for name := range k.Fields {
		labels[name] = name
	}
	if err := s.AddFieldLabelConversionFunc(gvk, fieldLabels(labels)); err != nil || k.Alias == nil {
		return err
	}
	s.AddKnownTypes(Internal(k.Alias.Version.Group), newObject[T](), list)
	if err := s.AddFieldLabelConversionFunc(k.Alias.Version.WithKind(gvk.Kind), fieldLabels(k.Alias.Fields)); err != nil {
		return err
	}
	return k.Alias.Install(s)
}

// Internal is the version in which the server holds a group's objects in memory.
func Internal(group string) schema.GroupVersion {
	return schema.GroupVersion{Group: group, Version: runtime.APIVersionInternal}
}

func fieldLabels(known map[string]string) runtime.FieldLabelConversionFunc {
	return func(label, value string) (string, string, error) {
		if stored, ok := known[label]; ok {
			return stored, value, nil
		}
		if len(known) == 0 || label == "metadata.name" || label == "metadata.namespace" {
			return runtime.DefaultMetaV1FieldSelectorConversion(label, value)
		}
		return "", "", fmt.Errorf("field label not supported: %s", label)
	}
}

// Convert registers one direction of an alias's conversion, for objects and for their lists.
func Convert[From, To Object](s *runtime.Scheme, fromList, toList runtime.Object, convert func(From) To) error {
	err := s.AddConversionFunc(newObject[From](), newObject[To](), func(in, out any, _ conversion.Scope) error {
		reflect.ValueOf(out).Elem().Set(reflect.ValueOf(convert(in.(From))).Elem())
		return nil
	})
	if err != nil {
		return err
	}
	return s.AddConversionFunc(fromList, toList, func(in, out any, _ conversion.Scope) error {
		items, err := meta.ExtractList(in.(runtime.Object))
		if err != nil {
			return err
		}
		for i, item := range items {
			items[i] = convert(item.(From))
		}
		*listMeta(out) = *listMeta(in)
		return meta.SetList(out.(runtime.Object), items)
	})
}

func listMeta(list any) *metav1.ListMeta {
	return list.(metav1.ListMetaAccessor).GetListMeta().(*metav1.ListMeta)
}
