package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/coracle/coracle/test/rig"
)

// BenchmarkStart times `up` for three nodes, from nothing and from a stopped
// cluster, and `node add` beside them.
func BenchmarkStart(b *testing.B) {
	c := rig.Start(b) // the first start also copies the program into the home
	var fresh, resumed, added time.Duration
	timed := func(total *time.Duration, words ...string) {
		began := time.Now()
		c.Run(b, append([]string{"coracle"}, words...)...)
		*total += time.Since(began)
	}
	for b.Loop() {
		c.Run(b, "coracle", "down")
		timed(&resumed, "up")
		timed(&added, "node", "add")
		c.Run(b, "coracle", "delete")
		timed(&fresh, "up")
	}
	b.ReportMetric(float64(fresh)/float64(b.N), "ns/op")
	b.ReportMetric(float64(resumed)/float64(fresh), "resume/fresh")
	b.ReportMetric(float64(added)/float64(fresh), "node-add/fresh")
}

// BenchmarkIdle measures all the processes of a three-node cluster over the second half of its first minute.
func BenchmarkIdle(b *testing.B) {
	const window = 30 * time.Second
	c := rig.Start(b)
	parts := c.Parts(b)
	sum := func(figure func(testing.TB, int) float64) (total float64) {
		for _, part := range parts {
			total += figure(b, part.PID)
		}
		return total
	}
	time.Sleep(window)
	before, began := sum(cpuSeconds), time.Now()
	time.Sleep(window)
	b.ReportMetric(100*(sum(cpuSeconds)-before)/time.Since(began).Seconds(), "%core")
	b.ReportMetric(sum(pssMiB), "MiB")
	b.ReportMetric(0, "ns/op")
}

// pssMiB is a process's memory, with each shared page divided among those who share it.
func pssMiB(t testing.TB, pid int) float64 {
	return number(t, fmt.Sprintf("/proc/%d/smaps_rollup", pid), "\nPss:") / 1024
}

func cpuSeconds(t testing.TB, pid int) (seconds float64) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid)) // the pattern is valid
	for _, path := range threads {
		seconds += number(t, path, "") / 1e9
	}
	return seconds
}

// number reads the number that follows a label in a file.
func number(t testing.TB, path, label string) float64 {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	_, rest, _ := strings.Cut(string(text), label)
	value, err := strconv.ParseFloat(strings.Fields(rest + " none")[0], 64)
	if err != nil {
		t.Fatalf("%s: %v", path, err)
	}
	return value
}
