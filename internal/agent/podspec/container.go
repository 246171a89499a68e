package podspec

import (
	"fmt"
	"path"
	"strconv"

	v1 "k8s.io/api/core/v1"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/coracle/coracle/internal/agent/pull"
)

// What the agent must know of a run even after its own restart.
const (
	// ImageAnnotation is the image as the spec named it.
	ImageAnnotation = "coracle.dev/image"
	// ImageNameAnnotation is the image's full name, as the status shows it.
	ImageNameAnnotation = "coracle.dev/image-name"
	// StreakAnnotation is how many restarts in a row led to the run.
	StreakAnnotation = "coracle.dev/restart-streak"
)

// Run describes one run of a container.
type Run struct {
	Pod       *v1.Pod
	Container *v1.Container
	Attempt   int32
	Streak    int
	Image     *cri.Image
	Env       *Env
	// TargetID is the container whose processes an ephemeral container sees.
	TargetID string
}

// Container configures a run, all but its mounts.
func Container(run Run, node Node) (*cri.ContainerConfig, error) {
	pod, c := run.Pod, run.Container
	if err := checkNonRoot(pod, c, run.Image); err != nil {
		return nil, err
	}
	config := &cri.ContainerConfig{
		Metadata:    &cri.ContainerMetadata{Name: c.Name, Attempt: uint32(run.Attempt)},
		Image:       &cri.ImageSpec{Image: run.Image.Id, UserSpecifiedImage: c.Image},
		Command:     run.Env.ExpandAll(c.Command),
		Args:        run.Env.ExpandAll(c.Args),
		WorkingDir:  c.WorkingDir,
		Labels:      labels(pod),
		Annotations: map[string]string{ImageAnnotation: c.Image, ImageNameAnnotation: pull.FullName(c.Image), StreakAnnotation: strconv.Itoa(run.Streak)},
		LogPath:     path.Join(c.Name, fmt.Sprintf("%d.log", run.Attempt)),
		Stdin:       c.Stdin,
		StdinOnce:   c.StdinOnce,
		Tty:         c.TTY,
		Linux:       &cri.LinuxContainerConfig{Resources: ContainerResources(pod, c, node), SecurityContext: securityContext(pod, c, node)},
	}
	config.Labels[ContainerNameLabel] = c.Name
	for _, name := range run.Env.names {
		config.Envs = append(config.Envs, &cri.KeyValue{Key: name, Value: []byte(run.Env.values[name])})
	}
	if options := config.Linux.SecurityContext.NamespaceOptions; run.TargetID != "" {
		options.Pid, options.TargetId = cri.NamespaceMode_TARGET, run.TargetID
	}
	return config, nil
}
