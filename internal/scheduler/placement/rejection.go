package placement

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Code is a kind of reason why a pod cannot go to a node.
type Code uint8

// The codes of one node's rejections, in the order that the filters run, and
// then those that hold for every node.
const (
	NotNamed Code = iota
	Cordoned
	Tainted
	NodeSelector
	HostPort
	TooManyPods
	Insufficient
	ClaimInUse
	VolumeNodeAffinity
	NoVolume
	VolumeMissing
	VolumeZone
	NoTopologyLabel
	TopologySpread
	PodAffinity
	PodAntiAffinity
	ExistingAntiAffinity

	ConflictingNames
	ClaimMissing
	EphemeralClaimMissing
	ClaimNotOwned
	ClaimLost
	ClaimDeleting
	ClaimUnbound
)

var codeTable = [...]struct {
	name string
	// summary is upstream's wording. A %q stands for the rejection's Name.
	summary string
}{
	NotNamed:              {"NotNamed", "node(s) didn't satisfy plugin(s) [NodeAffinity]"},
	Cordoned:              {"Cordoned", "node(s) were unschedulable"},
	Tainted:               {"Tainted", "node(s) had untolerated taint(s)"},
	NodeSelector:          {"NodeSelector", "node(s) didn't match Pod's node affinity/selector"},
	HostPort:              {"HostPort", "node(s) didn't have free ports for the requested pod ports"},
	TooManyPods:           {"TooManyPods", "Too many pods"},
	Insufficient:          {"Insufficient", "Insufficient "},
	ClaimInUse:            {"ClaimInUse", "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by another pod"},
	VolumeNodeAffinity:    {"VolumeNodeAffinity", "node(s) didn't match PersistentVolume's node affinity"},
	NoVolume:              {"NoVolume", "node(s) didn't find available persistent volumes to bind"},
	VolumeMissing:         {"VolumeMissing", "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)"},
	VolumeZone:            {"VolumeZone", "node(s) had no available volume zone"},
	NoTopologyLabel:       {"NoTopologyLabel", "node(s) didn't match pod topology spread constraints (missing required label)"},
	TopologySpread:        {"TopologySpread", "node(s) didn't match pod topology spread constraints"},
	PodAffinity:           {"PodAffinity", "node(s) didn't match pod affinity rules"},
	PodAntiAffinity:       {"PodAntiAffinity", "node(s) didn't match pod anti-affinity rules"},
	ExistingAntiAffinity:  {"ExistingAntiAffinity", "node(s) didn't satisfy existing pods anti-affinity rules"},
	ConflictingNames:      {"ConflictingNames", "pod affinity terms conflict"},
	ClaimMissing:          {"ClaimMissing", "persistentvolumeclaim %q not found"},
	EphemeralClaimMissing: {"EphemeralClaimMissing", "waiting for ephemeral volume controller to create the persistentvolumeclaim %q"},
	ClaimNotOwned:         {"ClaimNotOwned", "persistentvolumeclaim %q was not created for this pod (pod is not owner)"},
	ClaimLost:             {"ClaimLost", "persistentvolumeclaim %q bound to non-existent persistentvolume %q"},
	ClaimDeleting:         {"ClaimDeleting", "persistentvolumeclaim %q is being deleted"},
	ClaimUnbound:          {"ClaimUnbound", "pod has unbound immediate PersistentVolumeClaims"},
}

func (c Code) String() string { return codeTable[c].name }

// MarshalText gives the code's name.
func (c Code) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// Codes is a set of Code.
type Codes uint32

const (
	allCodes       = ^Codes(0)
	resourceCodes  = Codes(1<<TooManyPods | 1<<Insufficient)
	bindingCodes   = Codes(1<<VolumeNodeAffinity | 1<<NoVolume | 1<<VolumeMissing)
	roomCodes      = resourceCodes | 1<<HostPort
	neighbourCodes = Codes(1<<TopologySpread | 1<<PodAffinity | 1<<PodAntiAffinity | 1<<ExistingAntiAffinity)
	volumeCodes    = bindingCodes | 1<<ClaimInUse | 1<<VolumeZone | allCodes>>ClaimMissing<<ClaimMissing
	// curableCodes are those that removing pods from the node can end.
	curableCodes = roomCodes | 1<<ClaimInUse | neighbourCodes&^(1<<PodAffinity)
)

// Has says whether the set holds a code.
func (s Codes) Has(c Code) bool { return s&(1<<c) != 0 }

// Rejection is one reason why a pod cannot go to a node.
type Rejection struct {
	Code Code `json:"code"`
	// Need is what the pod adds to Used, and Capacity what the sum may reach. They
	// count Resource (CPU in thousandths), or the pods of Selector in Domain.
	Need     int64               `json:"need,omitempty"`
	Used     int64               `json:"used,omitempty"`
	Capacity int64               `json:"capacity,omitempty"`
	Resource corev1.ResourceName `json:"resource,omitempty"`
	Taint    *corev1.Taint       `json:"taint,omitempty"`
	// Name is the host port or the claim, and Volume the claim's volume.
	Name   string `json:"name,omitempty"`
	Volume string `json:"volume,omitempty"`
	// Domain is the node's value of the label TopologyKey.
	TopologyKey string `json:"topologyKey,omitempty"`
	Domain      string `json:"domain,omitempty"`
	Selector    string `json:"selector,omitempty"`
}

// Summary is the rejection as upstream's FailedScheduling event words it.
func (r *Rejection) Summary() string {
	summary := codeTable[r.Code].summary
	switch r.Code {
	case Insufficient:
		return summary + string(r.Resource)
	case ClaimLost:
		return fmt.Sprintf(summary, r.Name, r.Volume)
	case ClaimMissing, EphemeralClaimMissing, ClaimNotOwned, ClaimDeleting:
		return fmt.Sprintf(summary, r.Name)
	}
	return summary
}

// String is the rejection with its names and numbers, to follow the node's name.
func (r Rejection) String() string {
	domain := r.TopologyKey + "=" + r.Domain
	switch r.Code {
	case NotNamed, NodeSelector:
		return "does not match the pod's node selector or affinity"
	case Cordoned:
		return "is cordoned"
	case Tainted:
		return fmt.Sprintf("has the taint %s, which the pod does not tolerate", r.Taint.ToString())
	case HostPort:
		return fmt.Sprintf("has host port %s in use", r.Name)
	case TooManyPods:
		return fmt.Sprintf("has %d pods, and allows %d", r.Used, r.Capacity)
	case Insufficient:
		return fmt.Sprintf("needs %s of %s, has %s free of %s", r.Quantity(r.Need), r.Resource, r.Quantity(max(0, r.Capacity-r.Used)), r.Quantity(r.Capacity))
	case ClaimInUse:
		return fmt.Sprintf("cannot use claim %s, which is ReadWriteOncePod and has a pod", r.Name)
	case VolumeNodeAffinity, VolumeZone:
		return fmt.Sprintf("cannot reach volume %s of claim %s", r.Volume, r.Name)
	case NoVolume:
		return fmt.Sprintf("has no volume for claim %s, and none can be provisioned there", r.Name)
	case VolumeMissing:
		return fmt.Sprintf("cannot use claim %s, whose volume %s does not exist", r.Name, r.Volume)
	case NoTopologyLabel:
		return fmt.Sprintf("has no label %s to spread over", r.TopologyKey)
	case TopologySpread:
		return fmt.Sprintf("would make %d pods matching %q in %s, where maxSkew allows %d", r.Used+r.Need, r.Selector, domain, r.Capacity)
	case PodAffinity:
		return fmt.Sprintf("has no pod matching %q with the same %s", r.Selector, r.TopologyKey)
	case PodAntiAffinity:
		return fmt.Sprintf("is in %s with %d pod(s) matching %q, which the pod must avoid", domain, r.Used, r.Selector)
	case ExistingAntiAffinity:
		return fmt.Sprintf("is in %s with %d pod(s) whose anti-affinity keeps the pod away", domain, r.Used)
	}
	return r.Summary()
}

// Quantity is an amount of Resource, such as Need, in its usual unit.
func (r *Rejection) Quantity(amount int64) *resource.Quantity {
	switch {
	case r.Resource == corev1.ResourceCPU:
		return resource.NewMilliQuantity(amount, resource.DecimalSI)
	case amount%1024 == 0:
		return resource.NewQuantity(amount, resource.BinarySI)
	}
	return resource.NewQuantity(amount, resource.DecimalSI)
}

// curable says whether removing pods from the node could end the rejection.
func (r *Rejection) curable() bool {
	return curableCodes.Has(r.Code) && (r.Code != Insufficient || r.Need <= r.Capacity)
}

// leading returns the rejections that upstream reports: those of the first filter that fails.
func leading(rejections []Rejection) []Rejection {
	if len(rejections) < 2 {
		return rejections
	}
	end := 1
	for _, together := range []Codes{resourceCodes, bindingCodes} {
		for end < len(rejections) && together.Has(rejections[0].Code) && together.Has(rejections[end].Code) {
			end++
		}
	}
	return rejections[:end]
}
