package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/coracle/coracle/test/rig"
)

// BenchmarkWithoutRoot holds an ordinary user's start and create-to-Ready against
// root's. The three take turns, so that the machine's load falls on all alike.
func BenchmarkWithoutRoot(b *testing.B) {
	const podsPerStart = 5
	clusters := []*rig.Cluster{rig.New(b), rig.NewAs(b, rig.ManyIDs), rig.NewAs(b, rig.OneID)}
	for _, c := range clusters { // the first start also copies the program into the home
		c.Up(b)
		c.Run(b, "coracle", "delete")
	}
	var start, ready [3]time.Duration
	for b.Loop() {
		for i, c := range clusters {
			began := time.Now()
			c.Up(b)
			start[i] += time.Since(began)
			ns := c.Namespace(b)
			for pod := range podsPerStart {
				ready[i] += timeToReady(b, ns, fmt.Sprint("pod", pod))
			}
			c.Run(b, "coracle", "delete")
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(start[0].Seconds()*1000/float64(b.N), "ms/root-start")
	b.ReportMetric(ready[0].Seconds()*1000/float64(b.N*podsPerStart), "ms/root-pod")
	for i, name := range []string{"subordinate", "one-id"} {
		b.ReportMetric(float64(start[i+1])/float64(start[0]), name+"-start/root")
		b.ReportMetric(float64(ready[i+1])/float64(ready[0]), name+"-pod/root")
	}
}
