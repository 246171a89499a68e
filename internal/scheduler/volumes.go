package scheduler

import (
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/coracle/coracle/internal/controller"
	"github.com/coracle/coracle/internal/scheduler/placement"
)

// provisionWithin is how long a pod keeps its node while its volumes are made.
const provisionWithin = 10 * time.Minute

// bindVolumes asks for an assigned pod's volumes. Until its claims are bound, it
// returns the time at which to give up; a change to them brings the pod back sooner.
func (s *Scheduler) bindVolumes(ctx context.Context, t *task) (giveUpAt time.Time, err error) {
	var unbound []placement.VolumeChoice
	s.locked(func(p *planner) {
		unbound, err = p.snapshot.Unbound(t.node, t.volumes)
		s.provisioning[controller.KeyOf(t.pod.Object)] = struct{}{}
		giveUpAt = t.lastTried.Add(p.scale.Of(provisionWithin))
		if err == nil {
			err = t.source.noteSelections(unbound)
		}
	})
	if err == nil && len(unbound) == 0 {
		return time.Time{}, nil
	}
	for i := 0; err == nil && i < len(unbound); i++ {
		if time.Now().Before(giveUpAt) {
			err = s.request(ctx, unbound[i], t.node)
		} else {
			err = fmt.Errorf("persistentvolumeclaim %q was not bound in time", unbound[i].Claim.Name)
		}
	}
	// A conflict means that the object has changed, and the news of that brings the pod back.
	if err != nil && !apierrors.IsConflict(err) {
		return time.Time{}, fmt.Errorf("binding volumes: %w", err)
	}
	return giveUpAt, nil
}

// noteSelections fails once a claim loses the node that was selected for it,
// which is how a provisioner asks for the pod to be scheduled again.
func (e *entry) noteSelections(unbound []placement.VolumeChoice) error {
	for _, choice := range unbound {
		name := choice.Claim.Name
		switch seen := slices.Contains(e.selected, name); {
		case !seen && volumehelper.IsDelayBindingProvisioning(choice.Claim):
			e.selected = append(e.selected, name)
		case seen && !volumehelper.IsDelayBindingProvisioning(choice.Claim):
			return fmt.Errorf("provisioning failed for PVC %q", name)
		}
	}
	return nil
}

// request marks a volume for its claim, or a claim for its node, unless that is
// done. The volume controllers do the rest.
func (s *Scheduler) request(ctx context.Context, choice placement.VolumeChoice, node string) error {
	if choice.Volume != nil {
		volume, changed, err := volumehelper.GetBindVolumeToClaim(choice.Volume, choice.Claim)
		if changed {
			_, err = s.client.CoreV1().PersistentVolumes().Update(ctx, volume, metav1.UpdateOptions{})
		}
		return err
	}
	if volumehelper.IsDelayBindingProvisioning(choice.Claim) {
		return nil
	}
	claim := choice.Claim.DeepCopy()
	metav1.SetMetaDataAnnotation(&claim.ObjectMeta, volumehelper.AnnSelectedNode, node)
	_, err := s.client.CoreV1().PersistentVolumeClaims(claim.Namespace).Update(ctx, claim, metav1.UpdateOptions{})
	return err
}
