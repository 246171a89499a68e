package cluster

import (
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/internal/cluster/control"
	"github.com/coracle/coracle/internal/cluster/spec"
)

// awaitReturn waits for nodes that have been switched on and connected since
// began, when the cluster was as before. The API may still show one that was
// off as Ready, or one whose agent dies as it starts, so each has to have reported in this life.
func (c Cluster) awaitReturn(ctx context.Context, described *spec.Cluster, before control.State, names []string, began time.Time) error {
	since := map[string]time.Time{}
	var running []string
	for _, name := range names {
		since[name] = began
		if started, runs := before.Agent(name); runs {
			since[name], running = slices.MinFunc([]time.Time{started, began}, time.Time.Compare), append(running, name)
		}
	}
	// As upstream's does, an agent registers its node only when it starts.
	for _, name := range c.unregistered(ctx, described, running) {
		c.Progress.Note("Node %s was deleted from the API, and reboots to register again", name)
		for _, action := range []control.Action{control.Stop, control.Start} {
			since[name] = time.Now()
			if _, err := control.Ask(ctx, c.Dir, control.Request{Action: action, Node: name}); err != nil {
				return err
			}
		}
	}
	return c.awaitNodes(ctx, described, before, since)
}

// unregistered picks the nodes that the API says it does not have. If it cannot
// be asked, the wait that follows finds out why.
func (c Cluster) unregistered(ctx context.Context, described *spec.Cluster, names []string) (missing []string) {
	client, err := c.client(described)
	if err != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	for _, name := range names {
		if _, err := client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{}); apierrors.IsNotFound(err) {
			missing = append(missing, name)
		}
	}
	return missing
}
