package pacing

// Budget is the size to which a busy process may let its heap grow before it collects. Zero is a small cluster's.
type Budget uint64

// The largest cluster's two budgets leave its processes within mostMemory.
const (
	mostNodes                          = 5000
	mostMemory                         = 8 << 30
	mostControlPlane, mostForSimulated = 4200 << 20, 2500 << 20
)

// ForControlPlane is the budget for serving so many nodes.
func ForControlPlane(nodes int) Budget { return share(mostControlPlane, nodes, spareMemory) }

// ForSimulated is the budget for simulating them.
func ForSimulated(nodes int) Budget { return share(mostForSimulated, nodes, spareMemory) }

// share cuts the largest budget down to the cluster, and to the machine.
func share(most uint64, nodes int, spare func() uint64) Budget {
	wanted := most * uint64(min(nodes, mostNodes)) / mostNodes
	if wanted <= room {
		return 0
	}
	const mib = 20
	return Budget(min(wanted, most*(min(spare(), mostMemory)>>mib)/(mostMemory>>mib)))
}
