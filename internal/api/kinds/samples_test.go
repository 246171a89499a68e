package kinds_test

import (
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"
)

type object = map[string]any

func readSamples(t *testing.T, file string) []object {
	text, err := os.ReadFile(file)
	check(t, err)
	var samples []object
	for document := range strings.SplitSeq(string(text), "\n---\n") {
		var sample object
		check(t, yaml.UnmarshalStrict([]byte(document), &sample))
		samples = append(samples, sample)
	}
	return samples
}

// place is a path of keys and indexes into an object.
type place []any

func (p place) String() string {
	var text strings.Builder
	for _, step := range p {
		if i, ok := step.(int); ok {
			fmt.Fprintf(&text, "[%d]", i)
		} else {
			fmt.Fprint(&text, ".", step)
		}
	}
	return strings.TrimPrefix(text.String(), ".")
}

// places yields every value inside an object, parents first.
func places(value any) iter.Seq2[place, any] {
	return func(yield func(place, any) bool) { walk(nil, value, yield) }
}

func walk(at place, value any, yield func(place, any) bool) bool {
	more := len(at) == 0 || yield(at, value)
	switch v := value.(type) {
	case object:
		for _, key := range slices.Sorted(maps.Keys(v)) {
			more = more && walk(slices.Concat(at, place{key}), v[key], yield)
		}
	case []any:
		for i, item := range v {
			more = more && walk(slices.Concat(at, place{i}), item, yield)
		}
	}
	return more
}

// change is one way to alter a value. A nil value removes it.
type change struct {
	name  string
	value any
}

func to(values ...any) []change {
	changes := []change{{name: "removed"}}
	for _, value := range values {
		changes = append(changes, change{encode(value), value})
	}
	return changes
}

// mistakes are the changes tried on a new object and on a status.
func mistakes(value any) []change {
	switch v := value.(type) {
	case string:
		return append(to("Not Valid!", "../up"), change{"long", strings.Repeat("x", 300)})
	case float64:
		return to(-1.0, 0.0, 70000.0)
	case bool:
		return to(!v)
	case []any:
		return append(to(), change{"repeated", slices.Concat(v, v[:min(1, len(v))])})
	}
	return to()
}

// edits are the changes tried on a stored object. They are mostly valid, so that they find what is immutable.
func edits(value any) []change {
	switch v := value.(type) {
	case string:
		return append(to(), change{"longer", v + "x"})
	case float64:
		return to(v + 1)
	case bool:
		return to(!v)[1:]
	}
	return to()
}

// with returns a copy of an object with another value at a place, if it has that place.
func with(obj object, at place, value any) object {
	return replace(runtime.DeepCopyJSON(obj), at, value).(object)
}

func replace(parent any, at place, value any) any {
	if len(at) == 0 {
		return value
	}
	switch p := parent.(type) {
	case object:
		key, _ := at[0].(string)
		if p[key] = replace(p[key], at[1:], value); p[key] == nil {
			delete(p, key)
		}
	case []any:
		if i, ok := at[0].(int); ok && i < len(p) {
			if p[i] = replace(p[i], at[1:], value); p[i] == nil {
				return slices.Delete(p, i, i+1)
			}
		}
	}
	return parent
}

func encode(value any) string {
	text, _ := json.Marshal(value) // it came from JSON
	return string(text)
}

var (
	// allocated matches the paths of values that differ between two honest answers.
	allocated = regexp.MustCompile(`^metadata\.(uid|resourceVersion|creationTimestamp|deletionTimestamp|managedFields)|^details\.uid|` +
		`controller-uid$|\.clusterIPs?(\[0])?$|[nN]odePort$|(Transition|Update)Time$|^spec\.(username|groups|extra|uid)`)
	generatedName = regexp.MustCompile(`kube-api-access-\w+|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
	longText      = regexp.MustCompile(`x{60,}`)
)

func leaves(obj object) map[string]string {
	flat := map[string]string{}
	for at, value := range places(obj) {
		switch v := value.(type) {
		case []any, nil:
			continue
		case object:
			if len(v) > 0 {
				continue
			}
		}
		if path := at.String(); !allocated.MatchString(path) {
			flat[path] = generatedName.ReplaceAllString(encode(value), "*")
		}
	}
	return flat
}

// additions lists what the server changed in an object.
func additions(sent, got object) []string {
	before, after := leaves(sent), leaves(got)
	var changed []string
	for path, value := range after {
		if before[path] != value {
			changed = append(changed, path+"="+value)
		}
	}
	for path, value := range before {
		if _, kept := after[path]; !kept && value != "{}" {
			changed = append(changed, path+" dropped")
		}
	}
	slices.Sort(changed)
	return changed
}
