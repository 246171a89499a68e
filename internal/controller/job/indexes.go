package job

import (
	"slices"
	"strconv"
	"strings"
)

// indexes is a set of completion indexes, as sorted spans that do not touch.
type indexes []span

type span struct{ first, last int }

// parseIndexes reads the form "1,3-5", leaving out what is malformed or not below limit.
func parseIndexes(text string, limit int) indexes {
	var set indexes
	for part := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.Atoi(from)
		last, lastErr := strconv.Atoi(to)
		if last = min(last, limit-1); firstErr == nil && lastErr == nil && first <= last {
			set.add(span{first, last})
		}
	}
	return set
}

// search returns the position of the first span that ends at or after index.
func (set indexes) search(index int) int {
	i, _ := slices.BinarySearchFunc(set, index, func(s span, index int) int { return s.last - index })
	return i
}

func (set *indexes) add(s span) {
	from := set.search(s.first - 1)
	to := from
	for ; to < len(*set) && (*set)[to].first <= s.last+1; to++ {
		s = span{min(s.first, (*set)[to].first), max(s.last, (*set)[to].last)}
	}
	*set = slices.Replace(*set, from, to, s)
}

func (set indexes) has(index int) bool { return set.nextAbsent(index) != index }

// nextAbsent returns the first index from this one on that is not in the set.
func (set indexes) nextAbsent(index int) int {
	if i := set.search(index); i < len(set) && set[i].first <= index {
		return set[i].last + 1
	}
	return index
}

func (set indexes) size() int {
	total := 0
	for _, s := range set {
		total += s.last - s.first + 1
	}
	return total
}

// overlap counts the indexes that are in both sets.
func (set indexes) overlap(other indexes) int {
	total := 0
	for _, s := range set {
		for i := other.search(s.first); i < len(other) && other[i].first <= s.last; i++ {
			total += min(s.last, other[i].last) - max(s.first, other[i].first) + 1
		}
	}
	return total
}

func (set indexes) String() string {
	parts := make([]string, len(set))
	for i, s := range set {
		parts[i] = strconv.Itoa(s.first)
		switch s.last - s.first {
		case 0:
		case 1:
			parts[i] += "," + strconv.Itoa(s.last)
		default:
			parts[i] += "-" + strconv.Itoa(s.last)
		}
	}
	return strings.Join(parts, ",")
}
