// Package check is the vocabulary in which kinds state their rules. A rule is
// given a place in the object, and reports what is wrong there.
package check

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// At is a place in the object being checked.
type At struct {
	Path *field.Path
	errs *field.ErrorList
}

// Run applies rules at the root of an object, and returns what they reported.
func Run(rules func(At)) field.ErrorList {
	var errs field.ErrorList
	rules(At{errs: &errs})
	return errs
}

// Child is the place of a field.
func (a At) Child(name string, more ...string) At { return At{a.Path.Child(name, more...), a.errs} }

// Index is the place of a list's item.
func (a At) Index(i int) At { return At{a.Path.Index(i), a.errs} }

// Key is the place of a map's entry.
func (a At) Key(key string) At { return At{a.Path.Key(key), a.errs} }

// Root is the place of the whole object.
func (a At) Root() At { return At{errs: a.errs} }

// Passes applies rules, and says whether they reported nothing.
func (a At) Passes(rules func()) bool {
	before := len(*a.errs)
	rules()
	return len(*a.errs) == before
}

// Add reports what a library's validation found.
func (a At) Add(errs field.ErrorList) { *a.errs = append(*a.errs, errs...) }

func (a At) add(err *field.Error) { *a.errs = append(*a.errs, err) }

// Required reports a missing value.
func (a At) Required(detail string) { a.add(field.Required(a.Path, detail)) }

// Invalid reports a wrong value.
func (a At) Invalid(value any, detail string) { a.add(field.Invalid(a.Path, value, detail)) }

// Invalidf is Invalid with a formatted detail.
func (a At) Invalidf(value any, format string, args ...any) {
	a.Invalid(value, fmt.Sprintf(format, args...))
}

// Forbidden reports a value that may not be here.
func (a At) Forbidden(detail string) { a.add(field.Forbidden(a.Path, detail)) }

// Duplicate reports a value that has been seen before.
func (a At) Duplicate(value any) { a.add(field.Duplicate(a.Path, value)) }

// NotFound reports a reference to nothing.
func (a At) NotFound(value any) { a.add(field.NotFound(a.Path, value)) }

// NotSupported reports a value that is not one of those supported.
func (a At) NotSupported(value any, supported ...string) {
	a.add(field.NotSupported(a.Path, value, supported))
}

// Present requires a string, and says whether it is there.
func (a At) Present(value string) bool {
	if value == "" {
		a.Required("")
	}
	return value != ""
}

// NotEmpty requires a list or map to have items, and says whether it has.
func (a At) NotEmpty(count int, detail string) bool {
	if count == 0 {
		a.Required(detail)
	}
	return count > 0
}

// Problems reports each of a library check's complaints about a value.
func (a At) Problems(value any, problems []string) {
	for _, problem := range problems {
		a.Invalid(value, problem)
	}
}

// Is holds a string to a format.
func (a At) Is(value string, format Format) { a.Problems(value, format(value)) }

// Needs requires a string in a format.
func (a At) Needs(value string, format Format) {
	if a.Present(value) {
		a.Is(value, format)
	}
}

// May holds a string to a format unless it is empty.
func (a At) May(value string, format Format) {
	if value != "" {
		a.Is(value, format)
	}
}

// IfSet holds a string to a format unless it is nil.
func (a At) IfSet(value *string, format Format) {
	if value != nil {
		a.Is(*value, format)
	}
}

// Each holds every string of a list to a format.
func (a At) Each(values []string, format Format) {
	for i, value := range values {
		a.Index(i).Is(value, format)
	}
}

// MaxBytes limits a length, and says whether it is within the limit.
func (a At) MaxBytes(length, limit int) bool {
	if length > limit {
		a.add(field.TooLong(a.Path, "", limit))
	}
	return length <= limit
}

// MaxItems limits a count, and says whether it is within the limit.
func (a At) MaxItems(count, limit int) bool {
	if count > limit {
		a.add(field.TooMany(a.Path, count, limit))
	}
	return count <= limit
}

// Immutable reports a value that differs from the old one.
func (a At) Immutable(value, old any) {
	a.Add(apivalidation.ValidateImmutableField(value, old, a.Path))
}

// Frozen is Immutable for the rules that upstream words as a prohibition.
func (a At) Frozen(value, old any, detail string) {
	if !Same(value, old) {
		a.Forbidden(detail)
	}
}

// Same compares two values as the API does: by quantity, and with empty equal to nil.
func Same(a, b any) bool { return equality.Semantic.DeepEqual(a, b) }

// OneOf holds a value to an enumeration, and says whether it is in it.
func OneOf[S ~string](at At, value S, supported ...S) bool {
	ok := slices.Contains(supported, value)
	if !ok {
		at.add(field.NotSupported(at.Path, value, slices.Clone(supported)))
	}
	return ok
}

// NeedsOneOf is OneOf that reports an empty value as missing.
func NeedsOneOf[S ~string](at At, value S, supported ...S) bool {
	return at.Present(string(value)) && OneOf(at, value, supported...)
}

// OptionalOneOf is OneOf that lets nil pass.
func OptionalOneOf[S ~string](at At, value *S, supported ...S) {
	if value != nil {
		OneOf(at, *value, supported...)
	}
}

// Seen finds repeats.
type Seen[K comparable] map[K]bool

// Again records a key, and says whether it was there already.
func (s Seen[K]) Again(key K) bool {
	was := s[key]
	s[key] = true
	return was
}

// Unique records a key, and reports it if it was there already.
func (s Seen[K]) Unique(at At, key K) {
	if s.Again(key) {
		at.Duplicate(key)
	}
}

// Count says how many of a union's members are set.
func Count(set ...bool) int {
	n := 0
	for _, is := range set {
		if is {
			n++
		}
	}
	return n
}

// Sorted returns a map's keys in order, so that errors come in the same order each time.
func Sorted[K cmp.Ordered, V any](m map[K]V) []K {
	keys := make([]K, 0, len(m))
	for key := range m {
		keys = append(keys, key)
	}
	slices.Sort(keys)
	return keys
}
