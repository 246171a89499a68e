package podspec

import (
	"cmp"
	"fmt"

	v1 "k8s.io/api/core/v1"
	"k8s.io/kubectl/pkg/util/fieldpath"
	"k8s.io/kubectl/pkg/util/resource"

	"github.com/coracle/coracle/internal/agent/lifecycle"
)

// Fields answers the downward API.
type Fields struct {
	Pod   *v1.Pod
	PodIP string
	Node  Node
}

// Field is the value of a fieldRef.
func (f Fields) Field(path string) (string, error) {
	switch path {
	case "spec.nodeName":
		return f.Pod.Spec.NodeName, nil
	case "spec.serviceAccountName":
		return f.Pod.Spec.ServiceAccountName, nil
	case "status.hostIP", "status.hostIPs":
		return f.Node.IP, nil
	case "status.podIP", "status.podIPs":
		return f.PodIP, nil
	}
	return fieldpath.ExtractFieldPathAsString(f.Pod, path)
}

// Resource is the value of a resourceFieldRef. A container without a limit has
// the pod's, or else all that the node can give.
func (f Fields) Resource(ref *v1.ResourceFieldSelector, container string) (string, error) {
	name := cmp.Or(ref.ContainerName, container)
	spec := lifecycle.SpecIn(f.Pod, name)
	if spec == nil {
		return "", fmt.Errorf("container %s not found", name)
	}
	limits := withDefaults(effectiveLimits(f.Pod, spec), f.Node.Allocatable)
	return resource.ExtractContainerResourceValue(ref, &v1.Container{Resources: v1.ResourceRequirements{Requests: spec.Resources.Requests, Limits: limits}})
}
