package ownership

import (
	"reflect"
	"slices"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"
)

// longestList bounds the pairing of items, which compares each with each.
const longestList = 32

// difference is what a write does to an object's fields.
type difference struct {
	// written were added or changed.
	written, removed fieldpath.Set
	// irregular is set if the objects hold something that the sets cannot be trusted about.
	irregular bool

	path fieldpath.Path
}

// at compares the two values one step down. One that is not valid is absent.
func (d *difference) at(step fieldpath.PathElement, s *shape, before, after reflect.Value) {
	d.path = append(d.path, step)
	changed := d.within(s, before, after)
	switch {
	case !after.IsValid():
		d.removed.Insert(d.path)
	case !before.IsValid() || changed:
		d.written.Insert(d.path)
	}
	d.path = d.path[:len(d.path)-1]
}

// within compares the parts of two values, and says whether the values differ in a way that no part accounts for.
func (d *difference) within(s *shape, before, after reflect.Value) bool {
	parts := 0
	switch s.form {
	case unknown:
		d.irregular = true
	case byField:
		// Two structs without parts differ only if one is null.
		b, a := reflect.Indirect(before), reflect.Indirect(after)
		return d.fields(s, b, a) == 0 && b.IsValid() != a.IsValid()
	case byMapKey:
		parts = d.entries(s, before, after)
	case byItem:
		parts = d.items(s, before, after)
	}
	return parts == 0 && before.IsValid() && after.IsValid() && !d.equal(before, after)
}

func (d *difference) fields(s *shape, before, after reflect.Value) (parts int) {
	for _, f := range s.fields {
		if b, a := f.of(before), f.of(after); b.IsValid() || a.IsValid() {
			d.at(f.step(), f.shape, b, a)
			parts++
		}
	}
	return parts
}

func (d *difference) entries(s *shape, before, after reflect.Value) (parts int) {
	lookUp := func(m, key reflect.Value) reflect.Value {
		if !m.IsValid() {
			return m
		}
		return m.MapIndex(key)
	}
	if after.IsValid() {
		for key, a := range after.Seq2() {
			d.at(fieldpath.PathElement{FieldName: new(key.String())}, s.element, lookUp(before, key), a)
			parts++
		}
	}
	if before.IsValid() {
		for key, b := range before.Seq2() {
			if a := lookUp(after, key); !a.IsValid() {
				d.at(fieldpath.PathElement{FieldName: new(key.String())}, s.element, b, a)
				parts++
			}
		}
	}
	return parts
}

func (d *difference) items(s *shape, before, after reflect.Value) (parts int) {
	old, current := d.steps(s, before), d.steps(s, after)
	for i, step := range current {
		var b reflect.Value
		if j := slices.IndexFunc(old, step.Equals); j >= 0 {
			b = before.Index(j)
		}
		d.at(step, s.element, b, after.Index(i))
	}
	for i, step := range old {
		if !slices.ContainsFunc(current, step.Equals) {
			d.at(step, s.element, before.Index(i), reflect.Value{})
		}
	}
	return len(old) + len(current)
}

// steps names the items of a list.
func (d *difference) steps(s *shape, list reflect.Value) []fieldpath.PathElement {
	if !list.IsValid() {
		return nil
	}
	if list.Len() > longestList {
		d.irregular = true
		return nil
	}
	steps := make([]fieldpath.PathElement, list.Len())
	for i := range steps {
		if len(s.keys) == 0 {
			steps[i].Value = new(d.scalar(list.Index(i)))
		} else {
			key := make(value.FieldList, len(s.keys))
			for k, f := range s.keys {
				key[k] = value.Field{Name: f.JsonName, Value: d.scalar(f.of(list.Index(i)))}
			}
			steps[i].Key = &key
		}
		d.irregular = d.irregular || slices.ContainsFunc(steps[:i], steps[i].Equals)
	}
	return steps
}

func (d *difference) scalar(v reflect.Value) value.Value {
	switch {
	case v.Kind() == reflect.String:
		return value.NewValueInterface(v.String())
	case v.CanInt():
		return value.NewValueInterface(v.Int())
	}
	d.irregular = true
	return value.NewValueInterface("")
}

// equal says whether two values are the same in JSON.
func (d *difference) equal(a, b reflect.Value) bool {
	if a.Kind() == reflect.Pointer && !a.IsNil() && !b.IsNil() {
		a, b = a.Elem(), b.Elem()
	}
	if a.Kind() == reflect.String || a.Kind() == reflect.Bool || a.CanInt() {
		return a.Equal(b)
	}
	// Most values have not changed at all, and are spared their encoding.
	if reflect.DeepEqual(a.Interface(), b.Interface()) {
		return true
	}
	var encoded [2]value.Value
	for i, v := range [2]reflect.Value{a, b} {
		pointer := v
		if v.Kind() != reflect.Pointer {
			pointer = reflect.New(v.Type())
			pointer.Elem().Set(v)
		} else if v.IsNil() {
			encoded[i] = value.NewValueInterface(nil)
			continue
		}
		var err error
		if encoded[i], err = value.NewValueReflect(pointer.Interface()); err != nil {
			d.irregular = true
			return false
		}
	}
	return value.Equals(encoded[0], encoded[1])
}
