package machine

import (
	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/linux/cgroup"
)

// Prepare makes the checks that cost next to nothing, and settles the ids to use in the home.
func Prepare(home spec.Home) (Facts, error) {
	f := glance(home)
	if err := f.settleIDs(home); err != nil {
		return f, err
	}
	// A full disk is no reason to refuse: the command may be one that makes room.
	roomy := f
	roomy.Home.FreeBytes = littleRoom
	return f, Judge(roomy).refusal()
}

// Warnings are what a cluster that has started with this cgroup goes without.
func (f Facts) Warnings(group cgroup.Group) Findings {
	f.Trials = new(Trials)
	f.Cgroup.Made, f.Cgroup.Controllers = len(group) > 0, group.Controllers()
	return Judge(f).With(Warning)
}
