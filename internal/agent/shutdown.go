package agent

import (
	"context"
	"sync"
	"time"

	"github.com/coracle/coracle/internal/agent/lifecycle"
	"github.com/coracle/coracle/internal/agent/node"
)

// The kubelet's graceful node shutdown, with the periods of its documentation's example.
const (
	regularGrace  = 20 * time.Second
	criticalGrace = 10 * time.Second
	// reportGrace is how long the API gets to take in each piece of news. It may be out of reach.
	reportGrace = 3 * time.Second
)

// Shutdown makes the node NotReady, refuses new pods and stops those that run,
// critical ones last. They end as Failed, or Succeeded, for their controllers to
// replace. Run must not end meanwhile.
func (a *Agent) Shutdown(ctx context.Context) {
	a.mu.Lock()
	a.shuttingDown = true
	a.mu.Unlock()
	if a.Node() == nil {
		return
	}
	// The scheduler hears first, or it would send the pods' replacements here.
	bounded, cancel := context.WithTimeout(ctx, reportGrace)
	defer cancel()
	a.reporter.ShutDown(bounded)
	a.terminate(ctx, false, regularGrace)
	a.terminate(ctx, true, criticalGrace)
}

func (a *Agent) terminate(ctx context.Context, critical bool, grace time.Duration) {
	var stopping sync.WaitGroup
	defer stopping.Wait()
	for _, w := range a.allWorkers() {
		if node.Critical(w.view.Load().pod) != critical {
			continue
		}
		w.send(func() {
			w.end(lifecycle.Ending{
				Reason: lifecycle.Terminated, Message: "Pod was terminated in response to imminent node shutdown.",
				Grace: &grace, Disruption: true,
			})
		})
		stopping.Go(func() {
			if await(ctx, w.released, grace+reportGrace) {
				await(ctx, w.settled, reportGrace)
			}
		})
	}
}
