package cluster

import (
	"context"
	"errors"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kubectl/pkg/drain"

	"github.com/coracle/coracle/internal/cluster/control"
	"github.com/coracle/coracle/internal/cluster/spec"
)

// drain does what `kubectl drain --ignore-daemonsets --delete-emptydir-data`
// does. If it fails, the node is as schedulable as it was.
func (c Cluster) drain(ctx context.Context, described *spec.Cluster, name string, patience time.Duration) error {
	client, err := c.client(described)
	if err != nil {
		return err
	}
	node, err := client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return err
	}
	state, err := control.Ask(ctx, c.Dir, control.Request{Action: control.Look})
	if err != nil {
		return err
	}
	helper := &drain.Helper{
		Ctx: ctx, Client: client, Timeout: patience, GracePeriodSeconds: -1, EvictErrorRetryDelay: time.Second,
		IgnoreAllDaemonSets: true, DeleteEmptyDirData: true,
		Out: notes{c.Progress}, ErrOut: notes{c.Progress},
	}
	if machine := state.Node(name); !machine.On || machine.Partitioned {
		helper.SkipWaitForDeleteTimeoutSeconds = 1 // nobody is there to finish the pods off
		helper.GracePeriodSeconds = 1
	}
	wasCordoned := node.Spec.Unschedulable
	if err := drain.RunCordonOrUncordon(helper, node, true); err != nil {
		return err
	}
	if err := drain.RunNodeDrain(helper, name); err != nil {
		helper.Ctx = context.WithoutCancel(ctx)
		cordoned := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.NodeSpec{Unschedulable: true}}
		return errors.Join(err, drain.RunCordonOrUncordon(helper, cordoned, wasCordoned))
	}
	c.Progress.Step("Node %s is drained", name)
	return nil
}

// notes passes kubectl's lines on as progress.
type notes struct{ Progress }

func (n notes) Write(line []byte) (int, error) {
	n.Note("%s", strings.TrimSpace(string(line)))
	return len(line), nil
}
