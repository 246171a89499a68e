package check

import (
	"reflect"
	"slices"
	"strings"
)

// The functions here take a pointer to a struct, and name its fields as JSON does.

func jsonName(f reflect.StructField) string {
	name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
	return name
}

func isSet(v reflect.Value) bool {
	if k := v.Kind(); k == reflect.Slice || k == reflect.Map {
		return v.Len() > 0
	}
	return !v.IsZero()
}

// SetFields names the fields that have a value, in the order of their declaration.
func SetFields(object any) []string {
	var names []string
	v := reflect.ValueOf(object).Elem()
	for i := range v.NumField() {
		if isSet(v.Field(i)) {
			names = append(names, jsonName(v.Type().Field(i)))
		}
	}
	return names
}

// Field returns a field's value, or nil if there is no such field.
func Field(object any, name string) any {
	for f, value := range reflect.ValueOf(object).Elem().Fields() {
		if jsonName(f) == name {
			return value.Interface()
		}
	}
	return nil
}

// RequireSet reports each of the named fields that has no value.
func (a At) RequireSet(object any, names ...string) {
	set := SetFields(object)
	for _, name := range names {
		if !slices.Contains(set, name) {
			a.Child(name).Required("")
		}
	}
}

// ForbidSet reports each of the named fields that has a value.
func (a At) ForbidSet(object any, detail string, names ...string) {
	for _, name := range SetFields(object) {
		if slices.Contains(names, name) {
			a.Child(name).Forbidden(detail)
		}
	}
}

// KeepFields reports each of the named fields that differs between two values of one struct.
func (a At) KeepFields(object, old any, names ...string) {
	for _, name := range names {
		a.Child(name).Immutable(Field(object, name), Field(old, name))
	}
}
