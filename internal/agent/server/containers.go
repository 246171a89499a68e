package server

import (
	"net/http"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
)

// pod finds the pod that a request's path names.
func (s *Server) pod(r *http.Request) (*v1.Pod, bool) {
	pod, ok := s.config.Pods.Pod(r.PathValue("namespace"), r.PathValue("pod"))
	if uid := r.PathValue("uid"); !ok || uid != "" && uid != string(pod.UID) {
		return nil, false
	}
	return pod, true
}

func hasContainer(pod *v1.Pod, name string) bool {
	named := func(c v1.Container) bool { return c.Name == name }
	return slices.ContainsFunc(pod.Spec.Containers, named) || slices.ContainsFunc(pod.Spec.InitContainers, named) ||
		slices.ContainsFunc(pod.Spec.EphemeralContainers, func(c v1.EphemeralContainer) bool { return c.Name == name })
}

func containerStatus(pod *v1.Pod, name string) (v1.ContainerStatus, bool) {
	for _, status := range slices.Concat(pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses, pod.Status.EphemeralContainerStatuses) {
		if status.Name == name {
			return status, true
		}
	}
	return v1.ContainerStatus{}, false
}

// runtimeID takes the runtime's name off a status's container ID.
func runtimeID(containerID string) string {
	_, id, _ := strings.Cut(containerID, "://")
	return id
}
