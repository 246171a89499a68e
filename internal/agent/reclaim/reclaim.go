// Package reclaim frees a node's disk of pulled images that nothing uses, and of
// dead containers. A pod's worker removes all but each container's last run
// itself; this package takes even that from pods that have finished.
package reclaim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
	kubelet "k8s.io/kubelet/pkg/types"

	"github.com/coracle/coracle/internal/agent/settings"
	"github.com/coracle/coracle/internal/runtime"
	"github.com/coracle/coracle/internal/runtime/image"
	"github.com/coracle/coracle/internal/timescale"
)

// period is upstream's time between collections of images.
const period = 5 * time.Minute

// Goal says which images are to go.
type Goal struct {
	// Bytes are to be freed, from images last used before UsedBefore.
	Bytes      int64
	UsedBefore time.Time
	// Images last used before Expired go in any case.
	Expired time.Time
}

// GoalOf asks for space only above the high threshold, and then for enough to reach the low one.
func GoalOf(s *settings.Settings, scale timescale.Scale, available int64, now time.Time) Goal {
	goal := Goal{UsedBefore: now.Add(-scale.Of(s.ImageMinimumGCAge))}
	if s.ImageMaximumGCAge > 0 {
		goal.Expired = now.Add(-scale.Of(s.ImageMaximumGCAge))
	}
	capacity, high := s.DiskAllowance.Value(), s.ImageGCHighThresholdPercent
	if used := 100 - available*100/capacity; used >= high && high < 100 {
		goal.Bytes = capacity*(100-s.ImageGCLowThresholdPercent)/100 - available
	}
	return goal
}

// Choose returns the images to remove, least recently used first. It spares
// those loaded by hand, and those that a container on any node has.
func Choose(images []*cri.Image, goal Goal) (chosen []*cri.Image) {
	images = slices.DeleteFunc(slices.Clone(images), func(i *cri.Image) bool {
		return i.Pinned || i.Spec.GetAnnotations()[image.HeldAnnotation] == "true"
	})
	slices.SortFunc(images, func(a, b *cri.Image) int { return cmp.Or(lastUsed(a).Compare(lastUsed(b)), cmp.Compare(a.Id, b.Id)) })
	for _, candidate := range images {
		if used := lastUsed(candidate); used.Before(goal.Expired) || goal.Bytes > 0 && used.Before(goal.UsedBefore) {
			chosen, goal.Bytes = append(chosen, candidate), goal.Bytes-int64(candidate.Size)
		}
	}
	return chosen
}

func lastUsed(i *cri.Image) time.Time {
	used, _ := time.Parse(time.RFC3339Nano, i.Spec.GetAnnotations()[image.LastUsedAnnotation]) // unknown is long ago
	return used
}

// Collector collects one node's garbage. It is for one goroutine.
type Collector struct {
	Runtime   runtime.Containers
	Images    runtime.Images
	TimeScale timescale.Scale
	// Warn records an event about the node.
	Warn func(reason, message string)

	lastAt       time.Time
	lastSettings *settings.Settings
}

// OldImages removes what the settings' thresholds and ages call for, given the
// bytes that the node has left. It rests for a period after trying, unless the settings change.
func (c *Collector) OldImages(ctx context.Context, s *settings.Settings, available int64, now time.Time) (freed int64, err error) {
	goal := GoalOf(s, c.TimeScale, available, now)
	if goal.Bytes <= 0 && goal.Expired.IsZero() || s == c.lastSettings && now.Sub(c.lastAt) < c.TimeScale.Of(period) {
		return 0, nil
	}
	c.lastAt, c.lastSettings = now, s
	if freed, err = c.removeImages(ctx, goal); err != nil {
		c.Warn("ImageGCFailed", err.Error())
	} else if freed < goal.Bytes {
		c.Warn("FreeDiskSpaceFailed", fmt.Sprintf("Failed to garbage collect required amount of images. "+
			"Attempted to free %d bytes, but only found %d bytes eligible to free.", goal.Bytes, freed))
	}
	return freed, err
}

// Everything frees all that it can without evicting: finished pods' containers, and then every unused image.
func (c *Collector) Everything(ctx context.Context, finished []*v1.Pod) (err error) {
	for _, pod := range finished {
		err = errors.Join(err, c.DeadContainers(ctx, pod))
	}
	// An image that was pulled a moment ago is about to be used.
	_, imagesErr := c.removeImages(ctx, Goal{Bytes: math.MaxInt64, UsedBefore: time.Now().Add(-10 * time.Second)})
	return errors.Join(err, imagesErr)
}

// DeadContainers removes a pod's exited containers, with their logs.
func (c *Collector) DeadContainers(ctx context.Context, pod *v1.Pod) error {
	dead, err := c.Runtime.ListContainers(ctx, &cri.ContainerFilter{
		LabelSelector: map[string]string{kubelet.KubernetesPodUIDLabel: string(pod.UID)},
		State:         &cri.ContainerStateValue{State: cri.ContainerState_CONTAINER_EXITED},
	})
	for _, container := range dead {
		err = errors.Join(err, c.Runtime.RemoveContainer(ctx, container.Id))
	}
	return err
}

func (c *Collector) removeImages(ctx context.Context, goal Goal) (freed int64, err error) {
	images, err := c.Images.ListImages(ctx, nil)
	for _, unused := range Choose(images, goal) {
		if removeErr := c.Images.RemoveImage(ctx, &cri.ImageSpec{Image: unused.Id}); removeErr != nil {
			err = errors.Join(err, removeErr)
		} else {
			freed += int64(unused.Size)
		}
	}
	return freed, err
}
