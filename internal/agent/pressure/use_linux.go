package pressure

import (
	"context"
	"errors"
	"path/filepath"

	v1 "k8s.io/api/core/v1"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
	kubelet "k8s.io/kubelet/pkg/types"

	"github.com/coracle/coracle/internal/diskuse"
	"github.com/coracle/coracle/internal/runtime"
)

// uses measures one resource of each pod.
func (m *Monitor) uses(ctx context.Context, resource v1.ResourceName, pods []*v1.Pod) (uses []Use, _ error) {
	measure := m.addCgroupUse
	if conditionOf(resource) == v1.NodeDiskPressure {
		measure = m.addDiskUse
	}
	for _, pod := range pods {
		use := Use{Pod: pod, Containers: map[string]int64{}}
		err := measure(ctx, &use, resource, map[string]string{kubelet.KubernetesPodUIDLabel: string(pod.UID)})
		if err != nil && !errors.Is(err, runtime.ErrNotFound) { // a container may be removed meanwhile
			return nil, err
		}
		uses = append(uses, use)
	}
	return uses, nil
}

func (m *Monitor) addCgroupUse(ctx context.Context, use *Use, resource v1.ResourceName, selector map[string]string) error {
	sandboxes, err := m.config.Runtime.ListPodSandboxStats(ctx, &cri.PodSandboxStatsFilter{LabelSelector: selector})
	for _, sandbox := range sandboxes {
		if resource == resourcePIDs {
			use.Total = int64(sandbox.Linux.Process.GetProcessCount().GetValue())
			continue
		}
		use.Total = int64(sandbox.Linux.Memory.GetWorkingSetBytes().GetValue())
		for _, c := range sandbox.Linux.Containers {
			use.Containers[c.Attributes.Metadata.Name] = int64(c.Memory.GetWorkingSetBytes().GetValue())
		}
	}
	return err
}

// addDiskUse counts a running container's writable layer and logs, and for the pod its volumes too.
func (m *Monitor) addDiskUse(ctx context.Context, use *Use, resource v1.ResourceName, selector map[string]string) error {
	amount := func(u diskuse.Use) int64 {
		if resource == resourceInodes {
			return u.Inodes
		}
		return u.Bytes
	}
	files, err := diskuse.Of(ctx, m.config.PodDir(use.Pod.UID))
	if err != nil {
		return err
	}
	use.Total = amount(files)
	running := &cri.ContainerStateValue{State: cri.ContainerState_CONTAINER_RUNNING}
	containers, err := m.config.Runtime.ListContainers(ctx, &cri.ContainerFilter{LabelSelector: selector, State: running})
	for _, c := range containers {
		layer, logs, err := m.containerFiles(ctx, c.Id)
		if err != nil {
			return err
		}
		use.Containers[c.Metadata.Name] = amount(layer) + amount(logs)
		use.Total += amount(layer)
	}
	return err
}

func (m *Monitor) containerFiles(ctx context.Context, id string) (layer, logs diskuse.Use, err error) {
	written, err := m.config.Runtime.WritableLayer(ctx, id)
	if err != nil {
		return layer, logs, err
	}
	layer = diskuse.Use{Bytes: int64(written.UsedBytes.GetValue()), Inodes: int64(written.InodesUsed.GetValue())}
	response, err := m.config.Runtime.ContainerStatus(ctx, id, false)
	if err == nil {
		logs, err = diskuse.Of(ctx, filepath.Dir(response.Status.LogPath))
	}
	return layer, logs, err
}
