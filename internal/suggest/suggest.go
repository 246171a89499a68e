// Package suggest finds what a misspelt name was meant to be.
package suggest

import "strings"

// Nearest returns the choice that is closest to name, or "" if none is close.
// One that starts with name is close, since generated names end in a random part.
func Nearest(name string, choices []string) (nearest string) {
	name = strings.ToLower(name)
	best := max(len(name)/3, 1) + 1
	for _, choice := range choices {
		lower := strings.ToLower(choice)
		cost := distance(name, lower)
		if len(lower) > len(name) && len(name) > 2 {
			cost = min(cost, distance(name, lower[:len(name)])+1)
		}
		if cost < best || cost == best && nearest != "" && choice < nearest {
			nearest, best = choice, cost
		}
	}
	return nearest
}

// Hint is the end of an error: `; did you mean "web"?`, or nothing.
func Hint(name string, choices []string) string {
	if nearest := Nearest(name, choices); nearest != "" {
		return `; did you mean "` + nearest + `"?`
	}
	return ""
}

// distance counts the insertions, deletions, replacements and swaps of neighbours that turn a into b.
func distance(a, b string) int {
	older, old, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		older, old, row = old, row, older
		row[0] = i + 1
		for j := range len(b) {
			replace := old[j]
			if a[i] != b[j] {
				replace++
			}
			row[j+1] = min(replace, old[j+1]+1, row[j]+1)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
	}
	return row[len(b)]
}
