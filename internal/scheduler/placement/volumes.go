package placement

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/component-helpers/storage/ephemeral"
	volumehelper "k8s.io/component-helpers/storage/volume"
)

// volumeNeeds is what one pod's claims ask of a node.
type volumeNeeds struct {
	bound []*corev1.PersistentVolumeClaim
	// waiting are the claims that wait for their first consumer, the smallest first.
	waiting []waitingClaim
	// exclusive are the ReadWriteOncePod claims.
	exclusive []exclusiveClaim
}

type exclusiveClaim struct {
	name  string
	users int
}

type waitingClaim struct {
	*corev1.PersistentVolumeClaim
	// selected is the node that a volume is already being provisioned for.
	selected   string
	candidates []*corev1.PersistentVolume
	// provisioning is the claim's class, or nil if no volume can be provisioned.
	provisioning *storagev1.StorageClass
}

func (a *attempt) prepareVolumes() (unbound *Rejection) {
	store, needs := &a.snapshot.storage, &a.volumes
	for _, use := range a.pod.claims {
		claim := store.claims[key{Namespace: a.pod.Object.Namespace, Name: use.name}]
		if rejection := a.checkClaim(use, claim); rejection != nil {
			return rejection
		}
		if slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteOncePod) {
			needs.exclusive = append(needs.exclusive, exclusiveClaim{claim.Name, store.users[keyOf(claim)]})
		}
		class := store.classes[volumehelper.GetPersistentVolumeClaimClass(claim)]
		switch {
		case isBound(claim):
			needs.bound = append(needs.bound, claim)
		case claim.Spec.VolumeName == "" && class != nil && class.VolumeBindingMode != nil &&
			*class.VolumeBindingMode == storagev1.VolumeBindingWaitForFirstConsumer:
			needs.waiting = append(needs.waiting, store.options(claim, class))
		default:
			unbound = &Rejection{Code: ClaimUnbound, Name: claim.Name}
		}
	}
	slices.SortStableFunc(needs.waiting, func(a, b waitingClaim) int {
		return a.Spec.Resources.Requests.Storage().Cmp(*b.Spec.Resources.Requests.Storage())
	})
	return unbound
}

func (a *attempt) checkClaim(use claimUse, claim *corev1.PersistentVolumeClaim) *Rejection {
	switch {
	case claim == nil && use.ephemeral:
		return &Rejection{Code: EphemeralClaimMissing, Name: use.name}
	case claim == nil:
		return &Rejection{Code: ClaimMissing, Name: use.name}
	case claim.Status.Phase == corev1.ClaimLost:
		return &Rejection{Code: ClaimLost, Name: use.name, Volume: claim.Spec.VolumeName}
	case claim.DeletionTimestamp != nil:
		return &Rejection{Code: ClaimDeleting, Name: use.name}
	case use.ephemeral && ephemeral.VolumeIsForPod(a.pod.Object, claim) != nil:
		return &Rejection{Code: ClaimNotOwned, Name: use.name}
	}
	return nil
}

// options finds what a waiting claim may get. If another pod has chosen for it, that choice stands.
func (s *storage) options(claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass) waitingClaim {
	w := waitingClaim{PersistentVolumeClaim: claim, selected: claim.Annotations[volumehelper.AnnSelectedNode]}
	if held, reserved := s.reservations[keyOf(claim)]; reserved {
		if held.Volume != nil {
			return waitingClaim{PersistentVolumeClaim: claim, candidates: []*corev1.PersistentVolume{held.Volume}}
		}
		w.selected = held.node
	}
	if class.Provisioner != volumehelper.NotSupportedProvisioner {
		w.provisioning = class
	}
	if w.selected != "" {
		return w
	}
	for name, volume := range s.available[class.Name] {
		if s.reserved[name] == 0 {
			w.candidates = append(w.candidates, volume)
		}
	}
	slices.SortFunc(w.candidates, func(a, b *corev1.PersistentVolume) int { return cmp.Compare(a.Name, b.Name) })
	return w
}

func (a *attempt) supposeVolumes(other *Pod, delta int) {
	for i := range a.volumes.exclusive {
		if claim := &a.volumes.exclusive[i]; other.Object.Namespace == a.pod.Object.Namespace && other.uses(claim.name) {
			claim.users += delta
		}
	}
}

func (a *attempt) filterVolumes(out []Rejection, n *node) []Rejection {
	for _, claim := range a.volumes.exclusive {
		if claim.users > 0 {
			out = append(out, Rejection{Code: ClaimInUse, Name: claim.name})
		}
	}
	if _, lacking := a.chooseVolumes(n); lacking != "" {
		out = append(out, Rejection{Code: NoVolume, Name: lacking})
	}
	for _, claim := range a.volumes.bound {
		if code, barred := a.snapshot.storage.bars(claim, n.object); barred {
			out = append(out, Rejection{Code: code, Name: claim.Name, Volume: claim.Spec.VolumeName})
		}
	}
	return out
}

// bars says whether a bound claim's volume is out of a node's reach.
func (s *storage) bars(claim *corev1.PersistentVolumeClaim, node *corev1.Node) (Code, bool) {
	switch volume := s.volumes[claim.Spec.VolumeName]; {
	case volume == nil:
		return VolumeMissing, true
	case volumehelper.CheckNodeAffinity(volume, node.Labels) != nil:
		return VolumeNodeAffinity, true
	default:
		return VolumeZone, !inZone(volume, node)
	}
}

// inZone checks a volume's zone and region labels. A node with neither is in a cluster of one zone.
func inZone(volume *corev1.PersistentVolume, node *corev1.Node) bool {
	if node.Labels[corev1.LabelTopologyZone] == "" && node.Labels[corev1.LabelTopologyRegion] == "" {
		return true
	}
	for _, key := range []string{corev1.LabelTopologyZone, corev1.LabelTopologyRegion} {
		if allowed := volume.Labels[key]; allowed != "" && !slices.Contains(strings.Split(allowed, "__"), node.Labels[key]) {
			return false
		}
	}
	return true
}

// chooseVolumes gives each waiting claim the smallest volume that suits it on n,
// or else a new one. If that fails, it names the claim.
func (a *attempt) chooseVolumes(n *node) (choices []VolumeChoice, lacking string) {
	taken := map[string]*corev1.PersistentVolume{}
	for _, claim := range a.volumes.waiting {
		volume, err := volumehelper.FindMatchingVolume(claim.PersistentVolumeClaim, claim.candidates, n.object, taken, true, true)
		if err != nil || volume == nil && !claim.provisionsOn(n.object) {
			return nil, claim.Name
		}
		if volume != nil {
			taken[volume.Name] = volume
		}
		choices = append(choices, VolumeChoice{Claim: claim.PersistentVolumeClaim, Volume: volume})
	}
	return choices, ""
}

func (w *waitingClaim) provisionsOn(node *corev1.Node) bool {
	if w.provisioning == nil || w.selected != "" && w.selected != node.Name {
		return false
	}
	allowed := w.provisioning.AllowedTopologies
	return len(allowed) == 0 || slices.ContainsFunc(allowed, func(term corev1.TopologySelectorTerm) bool {
		for _, r := range term.MatchLabelExpressions {
			if value, has := node.Labels[r.Key]; !has || !slices.Contains(r.Values, value) {
				return false
			}
		}
		return len(term.MatchLabelExpressions) > 0
	})
}

// Unbound returns those of an assigned pod's choices whose claims are not bound
// yet, as those claims and volumes now are. It fails if a choice has been overtaken.
func (s *Snapshot) Unbound(node string, choices []VolumeChoice) (unbound []VolumeChoice, err error) {
	n := s.nodes[node]
	if n == nil || n.object == nil {
		return nil, fmt.Errorf("node %q not found", node)
	}
	for _, choice := range choices {
		claim := s.storage.claims[keyOf(choice.Claim)]
		if claim == nil || claim.UID != choice.Claim.UID {
			return nil, fmt.Errorf("persistentvolumeclaim %q not found", choice.Claim.Name)
		}
		if isBound(claim) {
			code, barred := s.storage.bars(claim, n.object)
			if !barred {
				continue
			}
			if code != VolumeMissing { // the news of a new volume may trail that of its claim
				return nil, fmt.Errorf("persistentvolumeclaim %q was bound to a volume that node %q cannot reach", claim.Name, node)
			}
		}
		if chosen := choice.Volume; chosen != nil {
			choice.Volume = s.storage.volumes[chosen.Name]
			if choice.Volume == nil || choice.Volume.Spec.ClaimRef != nil && !volumehelper.IsVolumeBoundToClaim(choice.Volume, claim) {
				return nil, fmt.Errorf("persistentvolume %q is no longer available", chosen.Name)
			}
		}
		unbound = append(unbound, VolumeChoice{Claim: claim, Volume: choice.Volume})
	}
	return unbound, nil
}
