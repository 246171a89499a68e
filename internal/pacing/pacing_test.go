package pacing

import "testing"

func TestABudgetBecomesAShareOfTheLiveHeap(t *testing.T) {
	const mib = 1 << 20
	gib := func(n uint64) func() uint64 { return func() uint64 { return n << 30 } }
	serving := func(nodes int, spare uint64) Budget { return share(mostControlPlane, nodes, gib(spare)) }
	for _, c := range []struct {
		name   string
		budget Budget
		live   uint64
		want   int
	}{
		{"an empty heap", 0, 0, 400},
		{"a small cluster", 0, 128 * mib, 200},
		{"a budget below the least room", serving(500, 8), 256 * mib, 100},
		{"a heap that has outgrown its budget", serving(500, 8), 4096 * mib, 50},
		{"a large cluster that is still empty", serving(5000, 24), 100 * mib, 400},
		{"a full one", serving(5000, 8), 2100 * mib, 100},
		{"more nodes get no more", serving(60000, 64), 2100 * mib, 100},
		{"a machine with half the memory", serving(5000, 4), 1050 * mib, 100},
		{"one whose memory is unknown", serving(5000, 0), 256 * mib, 100},
		{"simulated nodes", share(mostForSimulated, 5000, gib(8)), 1250 * mib, 100},
	} {
		if got := c.budget.percent(c.live); got != c.want {
			t.Errorf("%s: GOGC is %d, not %d", c.name, got, c.want)
		}
	}
}
