package kindconfig

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/coracle/coracle/internal/cluster/spec"
)

// file knows the line of each setting, and keeps the first error.
type file struct {
	name      string
	lines     map[string]int
	published []spec.PortMapping
	warnings  []string
	err       error
}

// at says where a setting is, or the nearest one around it if it was left out.
func (f *file) at(path string) string {
	known := path
	for f.lines[known] == 0 && known != "" {
		known = known[:max(strings.LastIndexAny(known, ".["), 0)]
	}
	return fmt.Sprintf("%s: line %d: %s", f.name, max(f.lines[known], 1), cmp.Or(path, "the config"))
}

func (f *file) fail(path, format string, args ...any) {
	if f.err == nil {
		f.err = fmt.Errorf("%s: %s", f.at(path), fmt.Sprintf(format, args...))
	}
}

func (f *file) warn(path, format string, args ...any) {
	f.warnings = append(f.warnings, f.at(path)+": "+fmt.Sprintf(format, args...))
}

func (f *file) unused(path string, present bool, why string) {
	if present {
		f.warnings = append(f.warnings, f.at(path)+" is not acted on: "+why)
	}
}

// check holds a value against kind's type for it, and notes the lines. The
// library's own check names Go types, and gives no line for some mistakes.
func (f *file) check(node *yaml.Node, want reflect.Type, path string) {
	if want.Kind() == reflect.Pointer {
		want = want.Elem()
	}
	if f.err != nil || node.ShortTag() == "!!null" {
		return
	}
	switch kind := want.Kind(); {
	case (kind == reflect.Struct || kind == reflect.Map) && node.Kind == yaml.MappingNode:
		f.checkMapping(node, want, path)
	case kind == reflect.Slice && node.Kind == yaml.SequenceNode:
		for i, item := range node.Content {
			at := fmt.Sprintf("%s[%d]", path, i)
			f.lines[at] = item.Line
			f.check(item, want.Elem(), at)
		}
	case node.Kind != yaml.ScalarNode || node.Decode(reflect.New(want).Interface()) != nil:
		f.fail(path, "want %s, and found %s", describeType(want), describeValue(node))
	}
}

func (f *file) checkMapping(node *yaml.Node, want reflect.Type, path string) {
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := pair[0], pair[1]
		at := strings.TrimPrefix(path+"."+key.Value, ".")
		f.lines[at] = key.Line
		if want.Kind() == reflect.Map {
			f.check(value, want.Elem(), at)
		} else if field, known := fields(want)[key.Value]; known {
			f.check(value, field, at)
			f.checkChoice(at, key.Value, value.Value)
		} else {
			f.fail(at, "kind has no such setting; here it has %s", strings.Join(slices.Sorted(maps.Keys(fields(want))), ", "))
		}
	}
}

// checkChoice gets ahead of kind's own checks of these settings, which give no line.
func (f *file) checkChoice(at, key, value string) {
	switch {
	case key == "protocol" && !slices.Contains([]string{"", "TCP", "UDP", "SCTP"}, strings.ToUpper(value)):
		f.fail(at, "%q is not TCP, UDP or SCTP", value)
	case key == "propagation" && !slices.Contains([]string{"", "None", "HostToContainer", "Bidirectional"}, value):
		f.fail(at, "%q is not None, HostToContainer or Bidirectional", value)
	}
}

func fields(t reflect.Type) map[string]reflect.Type {
	found := map[string]reflect.Type{}
	for _, field := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(field.Tag.Get("yaml"), ","); name != "" {
			found[name] = field.Type
		}
	}
	return found
}

func describeType(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Struct, reflect.Map:
		return "keys and values"
	case reflect.Slice:
		return "a list"
	case reflect.Bool:
		return "true or false"
	case reflect.Int32:
		return "a whole number"
	default:
		return "text"
	}
}

func describeValue(node *yaml.Node) string {
	switch node.Kind {
	case yaml.MappingNode:
		return "keys and values"
	case yaml.SequenceNode:
		return "a list"
	default:
		if node.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0 {
			return fmt.Sprintf("%.60q in quotes, which make it text", node.Value)
		}
		return fmt.Sprintf("%.60q", node.Value)
	}
}
