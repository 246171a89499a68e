package compatibility

import "sync"

// areas is the whole table, in the page's order.
var areas = sync.OnceValue(func() []area {
	return []area{
		api(),
		validation(),
		pods(),
		nodes(),
		network(),
		scheduling(),
		storage(),
		workloads(),
		openShift(),
		imagesAndMetrics(),
	}
})
