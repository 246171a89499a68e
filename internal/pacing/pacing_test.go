package pacing

import "testing"

func TestABudgetBecomesAShareOfTheLiveHeap(t *testing.T) {
	const mib = 1 << 20
	for _, c := range []struct {
		name   string
		budget Budget
		live   uint64
		want   int
	}{
		{"an empty heap", 0, 0, 400},
		{"a small cluster", 0, 128 * mib, 200},
		{"a budget below the least room", ForControlPlane(500), 256 * mib, 100},
		{"a heap that has outgrown its budget", ForControlPlane(500), 4096 * mib, 50},
		{"a large cluster that is still empty", ForControlPlane(5000), 100 * mib, 400},
		{"a full one", ForControlPlane(5000), 2100 * mib, 100},
		{"more nodes get no more", ForControlPlane(60000), 2100 * mib, 100},
		{"its simulated nodes", ForSimulated(5000), 1250 * mib, 100},
	} {
		if got := c.budget.percent(c.live); got != c.want {
			t.Errorf("%s: GOGC is %d, not %d", c.name, got, c.want)
		}
	}
}
