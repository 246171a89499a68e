package compatibility

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/podrefs"
)

func pods() area {
	return area{
		title: "Pods",
		inert: []inert{
			inertPodField("volumes[] of a network, cloud, CSI or gitRepo type", "the pod waits, with a FailedMount event", anyVolume(func(v corev1.Volume) bool {
				return v.EmptyDir == nil && v.HostPath == nil && v.ConfigMap == nil && v.Secret == nil && v.DownwardAPI == nil &&
					v.Projected == nil && v.PersistentVolumeClaim == nil && v.Ephemeral == nil
			})),
			inertPodField("volumes[].emptyDir.medium HugePages", "the pod waits, with a FailedMount event", anyVolume(func(v corev1.Volume) bool {
				return v.EmptyDir != nil && v.EmptyDir.Medium != corev1.StorageMediumDefault && v.EmptyDir.Medium != corev1.StorageMediumMemory
			})),
			inertPodField("containers[].volumeDevices", "the container gets no block device", anyContainer(func(c *corev1.Container) bool {
				return len(c.VolumeDevices) > 0
			})),
			inertPodField("runtimeClassName", "the class's overhead and scheduling apply, but every pod runs on the one built-in runtime", func(spec *corev1.PodSpec) bool {
				return spec.RuntimeClassName != nil
			}),
			inertPodField("hostUsers", "the pod gets no user namespace of its own", func(spec *corev1.PodSpec) bool {
				return !ptr.Deref(spec.HostUsers, true)
			}),
			inertPodField("securityContext.seLinuxOptions", "no SELinux label is set, for the pod or a container", anySecurity(
				func(s *corev1.PodSecurityContext) bool { return s.SELinuxOptions != nil },
				func(s *corev1.SecurityContext) bool { return s.SELinuxOptions != nil })),
			inertPodField("securityContext.appArmorProfile", "no AppArmor profile is applied, to the pod or a container", anySecurity(
				func(s *corev1.PodSecurityContext) bool { return confines(s.AppArmorProfile) },
				func(s *corev1.SecurityContext) bool { return confines(s.AppArmorProfile) })),
		},
		differences: []difference{
			{"A change to a ConfigMap, a Secret or the pod's labels reaches its volumes at once, and a pod that waited for one starts at once.",
				"The agent watches them. The kubelet takes up to a minute."},
			{"A readiness probe with no initial delay is tried from the moment that its container starts. Failures in the first second are not counted.",
				"A pod is Ready as soon as it can be, and still has the second that the kubelet takes to notice it."},
			{"A crashed container shows `CrashLoopBackOff` after one second, and restarts exactly when its back-off ends. Repeated events come every 12.5 seconds.",
				"The kubelet does all three at its next look at the pod, 10 to 15 seconds later."},
			{"When an agent restarts, running pods stay Ready, keep their back-offs and are not admitted again.", "Nothing has happened to them."},
			{"A critical pod that is bound to a full node is rejected like any other.", "The scheduler makes room by preemption; the agent does not."},
			{"A resize that does not fit also earns a warning event, `ResizeDeferred` or `ResizeInfeasible`.", "Kubernetes 1.34 sets only the pod's condition, where few look."},
			{"There are no static pods, device plugins, or CPU, memory and topology managers.", "Nothing that Coracle needs runs as a pod, and its nodes share one machine."},
			{"A `hostPath` is in the node's own directory tree, which starts nearly empty. `/proc` and `/sys` are the real ones, `/dev` has copies of the machine's devices, and `/var/log/pods` is not there.",
				"A manifest should not reach the user's files by accident. kind's `extraMounts` shares a folder on purpose."},
			{"A node's `status.images` is brought up to date about every five minutes.",
				"Local nodes share their images. The first to list a new one would attract its pods for no reason."},
		},
	}
}

func anyVolume(is func(corev1.Volume) bool) func(*corev1.PodSpec) bool {
	return func(spec *corev1.PodSpec) bool { return slices.ContainsFunc(spec.Volumes, is) }
}

func anyContainer(is func(*corev1.Container) bool) func(*corev1.PodSpec) bool {
	return func(spec *corev1.PodSpec) bool {
		return slices.ContainsFunc(slices.Collect(podrefs.Containers(spec)), is)
	}
}

func anySecurity(ofPod func(*corev1.PodSecurityContext) bool, ofContainer func(*corev1.SecurityContext) bool) func(*corev1.PodSpec) bool {
	inContainer := anyContainer(func(c *corev1.Container) bool { return c.SecurityContext != nil && ofContainer(c.SecurityContext) })
	return func(spec *corev1.PodSpec) bool {
		return spec.SecurityContext != nil && ofPod(spec.SecurityContext) || inContainer(spec)
	}
}

func confines(profile *corev1.AppArmorProfile) bool {
	return profile != nil && profile.Type != corev1.AppArmorProfileTypeUnconfined
}
