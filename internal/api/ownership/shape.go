package ownership

import (
	"reflect"
	"slices"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/schema"
	"sigs.k8s.io/structured-merge-diff/v6/value"
)

// form is how a value divides into parts that can have different owners.
type form int

const (
	// unknown is whatever only the general field manager understands.
	unknown form = iota
	whole
	byField
	byMapKey
	// byItem is a list whose items are told apart by their keys, or by their values if there are no keys.
	byItem
)

// shape is a Go type and its schema, matched up once so that no write has to look either up.
type shape struct {
	form   form
	fields []field
	// element is the shape of a map's or a list's elements.
	element *shape
	keys    []field
}

type field struct {
	*value.FieldCacheEntry
	*shape
}

func (f field) step() fieldpath.PathElement { return fieldpath.PathElement{FieldName: &f.JsonName} }

// of returns the field of a struct as JSON would have it. It is not valid if JSON leaves it out.
func (f field) of(parent reflect.Value) reflect.Value {
	if parent.IsValid() {
		if v := f.GetFrom(parent); !f.CanOmit(v) {
			return v
		}
	}
	return reflect.Value{}
}

// newShape leaves out the fields at the paths in skip. The type must not contain itself.
func newShape(s *schema.Schema, ref schema.TypeRef, t reflect.Type, skip *fieldpath.Set) *shape {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	atom, _ := s.Resolve(ref) // a missing type has no form
	encodesItself := value.TypeReflectEntryOf(t).CanConvertToUnstructured()
	switch isMap, isList := atom.Map != nil, atom.List != nil; {
	case atom.Scalar != nil && (!isMap || encodesItself), // a quantity may be of any type, says its schema
		isMap && atom.Map.ElementRelationship == schema.Atomic,
		isList && !isMap && atom.List.ElementRelationship == schema.Atomic:
		return &shape{form: whole}
	case encodesItself || atom.Scalar != nil || isMap == isList:
	case isMap && t.Kind() == reflect.Struct:
		return structShape(s, atom.Map, t, skip)
	case isMap && t.Kind() == reflect.Map:
		return &shape{form: byMapKey, element: newShape(s, atom.Map.ElementType, t.Elem(), fieldpath.NewSet())}
	case isList && t.Kind() == reflect.Slice:
		return listShape(newShape(s, atom.List.ElementType, t.Elem(), fieldpath.NewSet()), t.Elem(), atom.Keys)
	}
	return &shape{}
}

func structShape(s *schema.Schema, described *schema.Map, t reflect.Type, skip *fieldpath.Set) *shape {
	result, zero := &shape{form: byField}, reflect.New(t).Elem()
	for _, entry := range value.TypeReflectEntryOf(t).OrderedFields() {
		f := field{entry, &shape{}}
		if skip.Members.Has(f.step()) {
			continue
		}
		if declared, found := described.FindField(entry.JsonName); found {
			f.shape = newShape(s, declared.Type, entry.GetFrom(zero).Type(), skip.WithPrefix(f.step()))
		}
		result.fields = append(result.fields, f)
	}
	return result
}

func listShape(element *shape, t reflect.Type, keys []string) *shape {
	result := &shape{form: byItem, element: element}
	for _, entry := range value.TypeReflectEntryOf(t).OrderedFields() {
		if slices.Contains(keys, entry.JsonName) {
			result.keys = append(result.keys, field{FieldCacheEntry: entry})
		}
	}
	if len(result.keys) != len(keys) || len(keys) == 0 && element.form != whole {
		return &shape{}
	}
	return result
}
