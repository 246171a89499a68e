package coracletest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kubectl/pkg/drain"
)

// DrainNode does what `kubectl drain --ignore-daemonsets --delete-emptydir-data
// --force` does: it cordons the node, evicts its pods and waits until they are
// gone. If a disruption budget refuses, it keeps trying until ctx ends.
func (c *Cluster) DrainNode(ctx context.Context, name string) error {
	node, err := c.plane.Client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("drain %s: %w", name, err)
	}
	var said lastLine
	helper := &drain.Helper{
		Ctx: ctx, Client: c.plane.Client, GracePeriodSeconds: -1, EvictErrorRetryDelay: 100 * time.Millisecond,
		IgnoreAllDaemonSets: true, DeleteEmptyDirData: true, Force: true, Out: io.Discard, ErrOut: &said,
	}
	if !c.rack.IsOn(name) {
		helper.GracePeriodSeconds, helper.SkipWaitForDeleteTimeoutSeconds = 1, 1 // nobody is there to finish the pods off
	}
	if err = drain.RunCordonOrUncordon(helper, node, true); err == nil {
		err = drain.RunNodeDrain(helper, name)
	}
	if err != nil {
		return errors.Join(fmt.Errorf("drain %s: %w", name, cmp.Or(ctx.Err(), err)), said.err())
	}
	return nil
}

// lastLine keeps the latest refusal that a drain's goroutines report.
type lastLine struct{ line atomic.Pointer[string] }

func (l *lastLine) Write(line []byte) (int, error) {
	l.line.Store(new(strings.TrimSpace(string(line))))
	return len(line), nil
}

func (l *lastLine) err() error {
	if line := l.line.Load(); line != nil {
		return errors.New(*line)
	}
	return nil
}
