package machine

import "github.com/coracle/coracle/internal/linux/rootless"

// chooseIDs keeps the ids that the home's files were written with, and adds those that
// the user has gained. A cluster that runs cannot gain any, and it shares the images.
func (f Facts) chooseIDs(running bool) rootless.IDs {
	usable, owner := f.usable(), f.Home.Owner
	if owner != nil && usable.Covers(*owner) && (running || !usable.Extends(*owner)) {
		return *owner
	}
	return usable
}
