// Package podrefs lists a pod's containers, and the other objects that it names.
package podrefs

import (
	"iter"

	corev1 "k8s.io/api/core/v1"
)

// Containers yields a pod's init, regular and ephemeral containers, to read or change.
func Containers(spec *corev1.PodSpec) iter.Seq[*corev1.Container] {
	return func(yield func(*corev1.Container) bool) {
		for _, list := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
			for i := range list {
				if !yield(&list[i]) {
					return
				}
			}
		}
		for i := range spec.EphemeralContainers {
			if !yield((*corev1.Container)(&spec.EphemeralContainers[i].EphemeralContainerCommon)) {
				return
			}
		}
	}
}

// IsSidecar says whether an init container runs for the pod's whole life.
func IsSidecar(c *corev1.Container) bool {
	return c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways
}

// Refs are names in a pod's namespace. A name may be listed more than once.
type Refs struct {
	Secrets, PullSecrets, ConfigMaps, Claims []string
}

// Of lists what a pod needs in order to run.
func Of(pod *corev1.Pod) Refs {
	var refs Refs
	for _, secret := range pod.Spec.ImagePullSecrets {
		refs.PullSecrets = append(refs.PullSecrets, secret.Name)
	}
	for container := range Containers(&pod.Spec) {
		refs.addEnvironment(container)
	}
	for _, volume := range pod.Spec.Volumes {
		refs.addVolume(pod.Name, volume)
	}
	return refs
}

func (r *Refs) addEnvironment(container *corev1.Container) {
	for _, from := range container.EnvFrom {
		if from.SecretRef != nil {
			r.Secrets = append(r.Secrets, from.SecretRef.Name)
		}
		if from.ConfigMapRef != nil {
			r.ConfigMaps = append(r.ConfigMaps, from.ConfigMapRef.Name)
		}
	}
	for _, variable := range container.Env {
		switch from := variable.ValueFrom; {
		case from == nil:
		case from.SecretKeyRef != nil:
			r.Secrets = append(r.Secrets, from.SecretKeyRef.Name)
		case from.ConfigMapKeyRef != nil:
			r.ConfigMaps = append(r.ConfigMaps, from.ConfigMapKeyRef.Name)
		}
	}
}

func (r *Refs) addVolume(pod string, volume corev1.Volume) {
	switch {
	case volume.Secret != nil:
		r.Secrets = append(r.Secrets, volume.Secret.SecretName)
	case volume.ConfigMap != nil:
		r.ConfigMaps = append(r.ConfigMaps, volume.ConfigMap.Name)
	case volume.PersistentVolumeClaim != nil:
		r.Claims = append(r.Claims, volume.PersistentVolumeClaim.ClaimName)
	case volume.Ephemeral != nil:
		r.Claims = append(r.Claims, pod+"-"+volume.Name)
	case volume.Projected != nil:
		for _, source := range volume.Projected.Sources {
			if source.Secret != nil {
				r.Secrets = append(r.Secrets, source.Secret.Name)
			}
			if source.ConfigMap != nil {
				r.ConfigMaps = append(r.ConfigMaps, source.ConfigMap.Name)
			}
		}
	}
}
