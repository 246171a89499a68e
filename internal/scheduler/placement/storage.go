package placement

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/component-helpers/storage/ephemeral"
	volumehelper "k8s.io/component-helpers/storage/volume"
)

// claimUse is a claim that a pod mounts.
type claimUse struct {
	name string
	// ephemeral is a claim that is made for the pod from a template.
	ephemeral bool
}

func claimsOf(pod *corev1.Pod) (claims []claimUse) {
	for i := range pod.Spec.Volumes {
		var use claimUse
		switch volume := &pod.Spec.Volumes[i]; {
		case volume.PersistentVolumeClaim != nil:
			use = claimUse{name: volume.PersistentVolumeClaim.ClaimName}
		case volume.Ephemeral != nil:
			use = claimUse{name: ephemeral.VolumeClaimName(pod, volume), ephemeral: true}
		default:
			continue
		}
		if !slices.Contains(claims, use) {
			claims = append(claims, use)
		}
	}
	return claims
}

// Claims are the names of the claims that a pod mounts, generic ephemeral volumes' included.
func Claims(pod *corev1.Pod) (names []string) {
	for _, use := range claimsOf(pod) {
		names = append(names, use.name)
	}
	return names
}

func (p *Pod) uses(claim string) bool {
	return slices.ContainsFunc(p.claims, func(use claimUse) bool { return use.name == claim })
}

// VolumeChoice is what a claim that waits for its first consumer gets.
type VolumeChoice struct {
	Claim *corev1.PersistentVolumeClaim
	// Volume is nil if one must be provisioned for the node.
	Volume *corev1.PersistentVolume
}

// reservation is a VolumeChoice of pods that are assigned but not yet bound.
type reservation struct {
	VolumeChoice
	node string
	pods int
}

// storage is the claims, volumes and classes, and what pods have of them.
type storage struct {
	claims  map[key]*corev1.PersistentVolumeClaim
	volumes map[string]*corev1.PersistentVolume
	classes map[string]*storagev1.StorageClass
	// available has, by class and name, the volumes that a claim might still get.
	available map[string]map[string]*corev1.PersistentVolume

	// users counts the placed pods of each claim.
	users        map[key]int
	reservations map[key]reservation
	// reserved counts the reservations of each volume.
	reserved map[string]int
}

func newStorage() storage {
	return storage{
		claims:       map[key]*corev1.PersistentVolumeClaim{},
		volumes:      map[string]*corev1.PersistentVolume{},
		classes:      map[string]*storagev1.StorageClass{},
		available:    map[string]map[string]*corev1.PersistentVolume{},
		users:        map[key]int{},
		reservations: map[key]reservation{},
		reserved:     map[string]int{},
	}
}

// copyFrom copies the objects. The rest follows from the pods.
func (s *storage) copyFrom(other *storage) {
	maps.Copy(s.claims, other.claims)
	maps.Copy(s.classes, other.classes)
	for _, volume := range other.volumes {
		s.setVolume(volume, true)
	}
}

func (s *storage) setVolume(volume *corev1.PersistentVolume, present bool) {
	if old := s.volumes[volume.Name]; old != nil {
		putNested(s.available, volumehelper.GetPersistentVolumeClass(old), old.Name, nil, false)
	}
	put(s.volumes, volume.Name, volume, present)
	available := present && volume.Status.Phase == corev1.VolumeAvailable
	putNested(s.available, volumehelper.GetPersistentVolumeClass(volume), volume.Name, volume, available)
}

func (s *storage) add(pod *resident, delta int) {
	for _, use := range pod.claims {
		count(s.users, key{Namespace: pod.Object.Namespace, Name: use.name}, delta)
	}
	for _, choice := range pod.volumes {
		pods := s.reservations[keyOf(choice.Claim)].pods + delta
		put(s.reservations, keyOf(choice.Claim), reservation{VolumeChoice: choice, node: pod.node, pods: pods}, pods > 0)
		if choice.Volume != nil {
			count(s.reserved, choice.Volume.Name, delta)
		}
	}
}

func isBound(claim *corev1.PersistentVolumeClaim) bool {
	_, completed := claim.Annotations[volumehelper.AnnBindCompleted]
	return completed && claim.Spec.VolumeName != ""
}
