package stats

import (
	"context"
	"fmt"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/storage/ephemeral"
	api "k8s.io/kubelet/pkg/apis/stats/v1alpha1"

	"github.com/coracle/coracle/internal/agent/logs"
	"github.com/coracle/coracle/internal/agent/pressure"
	"github.com/coracle/coracle/internal/diskuse"
)

// Disk is where a node keeps its files.
type Disk struct {
	// Left is what remains of the node's allowance.
	Left func(context.Context) (bytes, inodes pressure.Level, err error)
	// Volumes gives the directories of a pod's volumes, by name.
	Volumes func(types.UID) map[string]string
}

// filesystem is the node's allowance, in which everything else is measured too.
type filesystem api.FsStats

func (c *Collector) filesystem(ctx context.Context) (filesystem, error) {
	bytes, inodes, err := c.disk.Left(ctx)
	if err != nil {
		return filesystem{}, fmt.Errorf("measure the disk of node %s: %w", c.node, err)
	}
	count := func(n int64) *uint64 { return new(uint64(max(n, 0))) }
	return filesystem{
		Time:          metav1.Now(),
		CapacityBytes: count(bytes.Capacity), AvailableBytes: count(bytes.Available), UsedBytes: count(bytes.Capacity - bytes.Available),
		Inodes: count(inodes.Capacity), InodesFree: count(inodes.Available), InodesUsed: count(inodes.Capacity - inodes.Available),
	}, nil
}

func (f filesystem) using(bytes, inodes uint64) *api.FsStats {
	f.UsedBytes, f.InodesUsed = &bytes, &inodes
	return (*api.FsStats)(&f)
}

// addStorage leaves out what cannot be measured, which is what has just been removed.
func (c *Collector) addStorage(ctx context.Context, stats *api.PodStats, pod podSample, disk filesystem) {
	var totalBytes, totalInodes uint64
	counted := func(used *api.FsStats) *api.FsStats {
		totalBytes, totalInodes = totalBytes+*used.UsedBytes, totalInodes+*used.InodesUsed
		return used
	}
	for i, container := range pod.containers {
		stats.Containers[i].Logs = counted(disk.using(logs.Size(container.LogPath)))
		if layer, err := c.runtime.WritableLayer(ctx, container.Id); err == nil {
			stats.Containers[i].Rootfs = counted(disk.using(layer.GetUsedBytes().GetValue(), layer.GetInodesUsed().GetValue()))
		}
	}
	dirs := c.disk.Volumes(pod.UID)
	for _, volume := range pod.Spec.Volumes {
		if dirs[volume.Name] == "" || volume.HostPath != nil {
			continue
		}
		if use, err := diskuse.Of(ctx, dirs[volume.Name]); err == nil {
			used := disk.using(uint64(use.Bytes), uint64(use.Inodes))
			if volume.ConfigMap != nil || volume.EmptyDir != nil && volume.EmptyDir.Medium == v1.StorageMediumDefault {
				counted(used)
			}
			stats.VolumeStats = append(stats.VolumeStats, api.VolumeStats{Name: volume.Name, FsStats: *used, PVCRef: claimOf(pod.Pod, volume)})
		}
	}
	stats.EphemeralStorage = disk.using(totalBytes, totalInodes)
}

func claimOf(pod *v1.Pod, volume v1.Volume) *api.PVCReference {
	switch {
	case volume.PersistentVolumeClaim != nil:
		return &api.PVCReference{Namespace: pod.Namespace, Name: volume.PersistentVolumeClaim.ClaimName}
	case volume.Ephemeral != nil:
		return &api.PVCReference{Namespace: pod.Namespace, Name: ephemeral.VolumeClaimName(pod, &volume)}
	}
	return nil
}
