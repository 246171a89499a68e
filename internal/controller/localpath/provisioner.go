// Package localpath provisions volumes that are directories: on one node, as
// kind's default class does, or shared by every local node.
//
// A volume is a hostPath whose directory the node's agent makes on first use.
// This package removes the directory when the volume is reclaimed.
package localpath

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/tools/reference"
	volumehelper "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/controller"
)

const (
	// nodeProvisioner has the name of kind's, so that classes written for kind work.
	nodeProvisioner   = "rancher.io/local-path"
	sharedProvisioner = "coracle.dev/shared"
	// nodeAnnotation names the node that has a volume's directory.
	nodeAnnotation = "local.path.provisioner/selected-node"
)

// Disks is how the control plane reaches the nodes' files.
type Disks struct {
	// NodeRoot is where a node's own volumes lie in its tree, and SharedRoot where the shared ones do.
	NodeRoot, SharedRoot string
	// Remove deletes a directory of a node's tree, if it exists. For a shared one, node is empty.
	Remove func(ctx context.Context, node, dir string) error
	// Apart is set if the nodes are machines of their own, which share no directory.
	Apart bool
}

func (d Disks) roots() map[string]string {
	return map[string]string{nodeProvisioner: d.NodeRoot, sharedProvisioner: d.SharedRoot}
}

type provisioner struct {
	// A key with a namespace is a claim's, and one without is a volume's.
	*controller.Loop
	env    controller.Env
	events record.EventRecorder
	disks  Disks
}

// New returns the provisioner, and the controller that gives a new cluster its classes.
func New(env controller.Env, disks Disks) []controller.Controller {
	p := &provisioner{env: env, events: env.Recorder("local-path-provisioner"), disks: disks}
	p.Loop = controller.NewLoop("local-path", 4, p.sync)
	core := env.Informers.Core().V1()
	controller.WatchKeys(p.Loop, core.PersistentVolumeClaims().Informer())
	controller.WatchKeys(p.Loop, core.PersistentVolumes().Informer())
	p.Await(core.Nodes().Informer())
	p.Await(env.Informers.Storage().V1().StorageClasses().Informer())
	return []controller.Controller{p, newClasses(env)}
}

func (p *provisioner) sync(ctx context.Context, key controller.Key) (time.Time, error) {
	core := p.env.Informers.Core().V1()
	if key.Namespace == "" {
		volume, err := core.PersistentVolumes().Lister().Get(key.Name)
		if err == nil {
			err = p.reclaim(ctx, volume)
		}
		return time.Time{}, controller.IgnoreNotFound(err)
	}
	claim, err := core.PersistentVolumeClaims().Lister().PersistentVolumeClaims(key.Namespace).Get(key.Name)
	if err != nil {
		return time.Time{}, controller.IgnoreNotFound(err)
	}
	if claim.Spec.VolumeName != "" || claim.DeletionTimestamp != nil || p.disks.roots()[claim.Annotations[volumehelper.AnnStorageProvisioner]] == "" {
		return time.Time{}, nil
	}
	if err = p.provision(ctx, claim); err != nil {
		p.events.Eventf(claim, corev1.EventTypeWarning, "ProvisioningFailed",
			"failed to provision volume with StorageClass %q: %v", volumehelper.GetPersistentVolumeClaimClass(claim), err)
	}
	if errors.As(err, new(refusal)) {
		return time.Time{}, nil
	}
	return time.Time{}, err
}

// refusal is a claim that no retry can satisfy.
type refusal string

func (r refusal) Error() string { return string(r) }

func (d Disks) check(claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass) error {
	manyNodes := slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteMany) || slices.Contains(claim.Spec.AccessModes, corev1.ReadOnlyMany)
	switch {
	case d.Apart && (class.Provisioner == sharedProvisioner || manyNodes):
		return refusal("joined machines share no directory, so the class " + sharedClass + " and the access modes ReadWriteMany and ReadOnlyMany " +
			"work only in a local cluster; use ReadWriteOnce with the class " + standardClass)
	case claim.Spec.Selector != nil:
		return refusal("claim.Spec.Selector is not supported")
	case claim.Spec.DataSource != nil || claim.Spec.DataSourceRef != nil:
		return refusal("a directory cannot be filled from spec.dataSource")
	case ptr.Deref(claim.Spec.VolumeAttributesClassName, "") != "":
		return refusal("a directory has no use for spec.volumeAttributesClassName")
	case ptr.Deref(claim.Spec.VolumeMode, "") == corev1.PersistentVolumeBlock:
		return refusal(class.Provisioner + " does not support block volume provisioning")
	case class.Provisioner == nodeProvisioner && manyNodes:
		return refusal("NodePath only supports ReadWriteOnce and ReadWriteOncePod (1.22+) access modes; the class " + sharedClass + " supports all")
	case class.Provisioner == nodeProvisioner && !volumehelper.IsDelayBindingProvisioning(claim):
		return refusal("configuration error, no node was specified; the class needs volumeBindingMode WaitForFirstConsumer")
	}
	return nil
}

func (p *provisioner) provision(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	class, err := p.env.Informers.Storage().V1().StorageClasses().Lister().Get(volumehelper.GetPersistentVolumeClaimClass(claim))
	if err != nil || class.Provisioner != claim.Annotations[volumehelper.AnnStorageProvisioner] {
		return err
	}
	if err := p.disks.check(claim, class); err != nil {
		return err
	}
	volume, err := p.volumeFor(claim, class)
	if err != nil {
		return err
	}
	if class.Provisioner == nodeProvisioner {
		node, err := p.env.Informers.Core().V1().Nodes().Lister().Get(claim.Annotations[volumehelper.AnnSelectedNode])
		if err != nil {
			return errors.Join(err, p.deselect(ctx, claim))
		}
		pin(volume, node)
	}
	// The name comes from the claim's UID, so a repeat makes no second volume.
	if _, err := p.env.Client.CoreV1().PersistentVolumes().Create(ctx, volume, metav1.CreateOptions{}); err != nil {
		if apierrors.IsAlreadyExists(err) {
			return nil
		}
		return err
	}
	p.events.Eventf(claim, corev1.EventTypeNormal, "Provisioning", "External provisioner is provisioning volume for claim %q", controller.KeyOf(claim))
	p.events.Eventf(claim, corev1.EventTypeNormal, "ProvisioningSucceeded", "Successfully provisioned volume %s", volume.Name)
	return nil
}

// deselect asks the scheduler for another node.
func (p *provisioner) deselect(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	claim = claim.DeepCopy()
	delete(claim.Annotations, volumehelper.AnnSelectedNode)
	_, err := p.env.Client.CoreV1().PersistentVolumeClaims(claim.Namespace).Update(ctx, claim, metav1.UpdateOptions{})
	return err
}

// maxFileName is the longest name that Linux file systems allow.
const maxFileName = 255

func (p *provisioner) volumeFor(claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass) (*corev1.PersistentVolume, error) {
	name := "pvc-" + string(claim.UID)
	dir := fmt.Sprintf("%.*s", maxFileName, name+"_"+claim.Namespace+"_"+claim.Name)
	ref, err := reference.GetReference(scheme.Scheme, claim)
	return &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{
			Name:        name,
			Annotations: map[string]string{volumehelper.AnnDynamicallyProvisioned: class.Provisioner},
			Finalizers:  []string{volumehelper.PVDeletionProtectionFinalizer},
		},
		Spec: corev1.PersistentVolumeSpec{
			ClaimRef:                      ref,
			StorageClassName:              class.Name,
			AccessModes:                   claim.Spec.AccessModes,
			Capacity:                      corev1.ResourceList{corev1.ResourceStorage: *claim.Spec.Resources.Requests.Storage()},
			PersistentVolumeReclaimPolicy: ptr.Deref(class.ReclaimPolicy, corev1.PersistentVolumeReclaimDelete),
			PersistentVolumeSource: corev1.PersistentVolumeSource{HostPath: &corev1.HostPathVolumeSource{
				Path: path.Join(p.disks.roots()[class.Provisioner], dir),
				Type: new(corev1.HostPathDirectoryOrCreate),
			}},
		},
	}, err
}

// pin ties a volume to a node.
func pin(volume *corev1.PersistentVolume, node *corev1.Node) {
	volume.Annotations[nodeAnnotation] = node.Name
	volume.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
		MatchExpressions: []corev1.NodeSelectorRequirement{{
			Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{cmp.Or(node.Labels[corev1.LabelHostname], node.Name)},
		}},
	}}}}
}
