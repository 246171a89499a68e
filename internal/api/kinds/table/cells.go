package table

import (
	"cmp"
	"fmt"
	"strings"
)

// Join lists values with commas, or gives empty if there are none.
func Join[S ~string](values []S, empty string) string {
	return cmp.Or(strings.Join(Each(values, func(s S) string { return string(s) }), ","), empty)
}

// Each words every item of a list.
func Each[T any](items []T, word func(T) string) []string {
	words := make([]string, len(items))
	for i, item := range items {
		words[i] = word(item)
	}
	return words
}

// FirstFew lists up to three values, and counts the rest.
func FirstFew(values []string, empty string) string {
	const shown = 3
	if len(values) <= shown {
		return Join(values, empty)
	}
	return fmt.Sprintf("%s + %d more...", Join(values[:shown], empty), len(values)-shown)
}

// Optional words the value that p points to, or gives absent.
func Optional[T any](p *T, absent string) string {
	if p == nil {
		return absent
	}
	return fmt.Sprint(*p)
}
