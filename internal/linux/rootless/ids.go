// Package rootless lets an ordinary user act as root inside a user namespace.
//
// The user is id 0 there, and their subordinate ids follow from 1. It imports
// little, because its helper processes take over while the program loads.
package rootless

import (
	"fmt"
	"slices"
	"strings"
)

// Range is a run of the machine's user or group ids.
type Range struct {
	Start int64 `json:"start"`
	Count int64 `json:"count"`
}

func (r Range) end() int64 { return r.Start + r.Count }

// Ranges are mapped in order.
type Ranges []Range

// Count is how many ids they hold.
func (rs Ranges) Count() (count int64) {
	for _, r := range rs {
		count += r.Count
	}
	return count
}

// String spells the ranges as usermod takes them.
func (rs Ranges) String() string {
	texts := make([]string, len(rs))
	for i, r := range rs {
		texts[i] = fmt.Sprintf("%d-%d", r.Start, r.end()-1)
	}
	return strings.Join(texts, ",")
}

func (rs Ranges) extend(old Ranges) bool {
	last := len(old) - 1
	return last < 0 || last < len(rs) && slices.Equal(rs[:last], old[:last]) && rs[last].Start == old[last].Start && rs[last].Count >= old[last].Count
}

// without returns the parts of rs that are in none of the others.
func (rs Ranges) without(others ...Range) Ranges {
	for _, other := range others {
		var left Ranges
		for _, r := range rs {
			if end := min(r.end(), other.Start); end > r.Start {
				left = append(left, Range{r.Start, end - r.Start})
			}
			if start := max(r.Start, other.end()); start < r.end() {
				left = append(left, Range{start, r.end() - start})
			}
		}
		rs = left
	}
	return rs
}

// IDs are the machine's ids that a namespace has. The zero value is root's, who needs no namespace.
type IDs struct {
	UID     int    `json:"uid"`
	GID     int    `json:"gid"`
	SubUIDs Ranges `json:"subUIDs,omitempty"`
	SubGIDs Ranges `json:"subGIDs,omitempty"`
}

// Root says that no namespace is needed.
func (ids IDs) Root() bool { return ids.UID == 0 }

// Single says that the namespace has no id but the user's.
func (ids IDs) Single() bool { return !ids.Root() && (len(ids.SubUIDs) == 0 || len(ids.SubGIDs) == 0) }

// Alone leaves out the subordinate ids.
func (ids IDs) Alone() IDs { return IDs{UID: ids.UID, GID: ids.GID} }

// Extends says that every id of old means the same in ids, so that old's files keep their owners.
func (ids IDs) Extends(old IDs) bool {
	return ids.UID == old.UID && ids.GID == old.GID && ids.SubUIDs.extend(old.SubUIDs) && ids.SubGIDs.extend(old.SubGIDs)
}

// Covers says that whoever may map ids may map other.
func (ids IDs) Covers(other IDs) bool {
	return ids.UID == other.UID && ids.GID == other.GID &&
		len(other.SubUIDs.without(ids.SubUIDs...)) == 0 && len(other.SubGIDs.without(ids.SubGIDs...)) == 0
}
