package compatibility

import (
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/utils/ptr"
)

func scheduling() area {
	const noDevices = "devices are not allocated; use extended resources"
	return area{
		title: "Scheduling and node failure",
		inert: []inert{
			inertKind[*resourcev1.DeviceClass](noDevices),
			inertKind[*resourcev1.ResourceClaim](noDevices),
			inertKind[*resourcev1.ResourceClaimTemplate](noDevices),
			inertKind[*resourcev1.ResourceSlice](noDevices),
			inertPodField("resourceClaims", "the pod is placed and run without its devices", func(spec *corev1.PodSpec) bool { return len(spec.ResourceClaims) > 0 }),
		},
		differences: []difference{
			{"Every node is scored, and a tie goes to the node with the fewest pods and then the first by name.",
				"Upstream samples large clusters and draws lots, so its choice cannot be predicted."},
			{"A pod that fits nowhere is retried with no back-off, and gets a new `FailedScheduling` event only when the message changes, or after five minutes.",
				"A retry costs microseconds, and an event a write."},
			{"`FailedScheduling` lacks the phrases `no new claims to deallocate` and `not found` that Kubernetes 1.34 adds before or instead of `preemption:`.",
				"They come from its device plugin, and say nothing about a pod with no devices."},
			{"The scheduler has one profile, `default-scheduler`, with no configuration file or extenders. Its metrics are at the API server's `/metrics`.",
				"It runs in the API server's process. Another scheduler can run beside it under its own name."},
			{"Time for which the control plane is paused or its machine sleeps does not count towards a node's grace period or a toleration.",
				"No heartbeat can arrive in that time."},
		},
	}
}

func storage() area {
	const noCSI = "nodes run no CSI drivers"
	return area{
		title: "Storage",
		inert: []inert{
			inertKind[*storagev1.CSIDriver](noCSI),
			inertKind[*storagev1.CSINode](noCSI),
			inertKind[*storagev1.CSIStorageCapacity](noCSI),
			inertKind[*storagev1.VolumeAttachment](noCSI),
			inertKind[*storagev1.VolumeAttributesClass](noCSI),
			inertField("spec.persistentVolumeReclaimPolicy", "Recycle scrubs nothing, and a released volume becomes Failed", func(volume *corev1.PersistentVolume) bool {
				return volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRecycle
			}),
			inertField("allowVolumeExpansion", "a claim may ask for more, but its capacity stays as it was; directories have no size limit", func(class *storagev1.StorageClass) bool {
				return ptr.Deref(class.AllowVolumeExpansion, false)
			}),
			inertField("parameters", "the built-in provisioners take none", func(class *storagev1.StorageClass) bool {
				return builtInProvisioner(class) && len(class.Parameters) > 0
			}),
			inertField("mountOptions", "a directory is mounted as it is", func(class *storagev1.StorageClass) bool {
				return builtInProvisioner(class) && len(class.MountOptions) > 0
			}),
		},
		differences: []difference{
			{"A new cluster has the StorageClasses `standard` and `shared`, and no provisioner pod.", "Local storage is built in. `standard` works as kind's does."},
			{"A claim that cannot be bound gets an event when something changes, not every 15 seconds.", "Nothing polls."},
		},
	}
}

func builtInProvisioner(class *storagev1.StorageClass) bool {
	return class.Provisioner == "rancher.io/local-path" || class.Provisioner == "coracle.dev/shared"
}
