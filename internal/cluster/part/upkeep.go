package part

import (
	"context"
	"errors"
	"time"

	"k8s.io/klog/v2"

	"github.com/coracle/coracle/internal/cluster"
	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/cluster/supervisor"
)

// upkeep bounds the logs and renews the kubeconfigs of a cluster that runs for long, until ctx ends.
func upkeep(ctx context.Context, dir spec.Dir) error {
	for {
		if err := errors.Join(supervisor.TrimLogs(dir), cluster.Cluster{Dir: dir}.RenewKubeconfigs(time.Now())); err != nil {
			klog.FromContext(ctx).Error(err, "Will try the cluster's upkeep again")
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(time.Minute):
		}
	}
}
