package kind

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apiserver/pkg/warning"
)

// fieldTree is a set of JSON paths, resolved once against a Go type.
type fieldTree struct {
	name     string
	index    []int
	path     string // set on leaves
	except   string // the one value that a leaf may keep
	children []*fieldTree
}

// Under puts a prefix on each of a list of paths for Of.Disabled.
func Under(prefix string, paths ...string) []string {
	full := make([]string, len(paths))
	for i, path := range paths {
		full[i] = prefix + "." + path
	}
	return full
}

func newFieldTree(root reflect.Type, paths []string) (*fieldTree, error) {
	tree := &fieldTree{}
	for _, path := range paths {
		path, except, _ := strings.Cut(path, "!=")
		node, t := tree, root
		for name := range strings.SplitSeq(path, ".") {
			f, ok := jsonField(t, name)
			if !ok {
				return nil, fmt.Errorf("%s has no field %s", root, path)
			}
			node, t = node.child(name, f.Index), f.Type
		}
		node.path, node.except = path, except
	}
	return tree, nil
}

func (t *fieldTree) child(name string, index []int) *fieldTree {
	if i := slices.IndexFunc(t.children, func(c *fieldTree) bool { return c.name == name }); i >= 0 {
		return t.children[i]
	}
	child := &fieldTree{name: name, index: index}
	t.children = append(t.children, child)
	return child
}

func jsonField(t reflect.Type, name string) (reflect.StructField, bool) {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct {
		return reflect.StructField{}, false
	}
	for f := range t.Fields() {
		tag, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		if tag == name {
			return f, true
		}
		if tag != "" || !f.Anonymous {
			continue
		}
		if inner, ok := jsonField(f.Type, name); ok {
			inner.Index = slices.Concat(f.Index, inner.Index)
			return inner, true
		}
	}
	return reflect.StructField{}, false
}

// drop clears the tree's fields in obj, and warns of each that was set.
func (t *fieldTree) drop(ctx context.Context, obj Object) { t.clear(ctx, reflect.ValueOf(obj)) }

func (t *fieldTree) clear(ctx context.Context, v reflect.Value) {
	switch {
	case t.path != "":
		if !v.IsZero() && (t.except == "" || reflect.Indirect(v).String() != t.except) {
			v.SetZero()
			warning.AddWarning(ctx, "", t.path+": dropped, because Coracle follows Kubernetes 1.34, where this is not switched on")
		}
	case v.Kind() == reflect.Slice:
		for i := range v.Len() {
			t.clear(ctx, v.Index(i))
		}
	case v.Kind() == reflect.Pointer:
		if !v.IsNil() {
			t.clear(ctx, v.Elem())
		}
	default:
		for _, child := range t.children {
			child.clear(ctx, v.FieldByIndex(child.index))
		}
	}
}
