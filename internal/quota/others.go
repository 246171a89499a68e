package quota

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiserver/pkg/quota/v1/generic"
	"k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"
)

func services(list generic.ListFuncByNamespace) evaluator[*corev1.Service] {
	return evaluator[*corev1.Service]{
		resource: "services", list: list, usage: serviceUsage,
		tracks: func(name corev1.ResourceName) bool {
			return name == corev1.ResourceServices || name == corev1.ResourceServicesNodePorts || name == corev1.ResourceServicesLoadBalancers
		},
		recharges: func(subresource string, _, _ *corev1.Service) bool { return subresource == "" },
	}
}

func serviceUsage(service *corev1.Service) corev1.ResourceList {
	nodePorts, balancers := 0, 0
	for _, port := range service.Spec.Ports {
		if port.NodePort != 0 { // they are allocated by now
			nodePorts++
		}
	}
	if service.Spec.Type == corev1.ServiceTypeLoadBalancer {
		balancers = 1
	}
	return corev1.ResourceList{
		corev1.ResourceServices: count(1), corev1.ResourceServicesNodePorts: count(nodePorts), corev1.ResourceServicesLoadBalancers: count(balancers),
	}
}

// ofClass joins a storage class's name to the name of what a quota limits for it.
const ofClass = ".storageclass.storage.k8s.io/"

func claims(list generic.ListFuncByNamespace) evaluator[*corev1.PersistentVolumeClaim] {
	return evaluator[*corev1.PersistentVolumeClaim]{
		resource: "persistentvolumeclaims", list: list, usage: claimUsage,
		tracks: func(name corev1.ResourceName) bool {
			if _, bare, ok := strings.Cut(string(name), ofClass); ok {
				name = corev1.ResourceName(bare)
			}
			return name == corev1.ResourcePersistentVolumeClaims || name == corev1.ResourceRequestsStorage
		},
		recharges: func(subresource string, _, _ *corev1.PersistentVolumeClaim) bool { return subresource == "" },
		inScope: func(scope corev1.ScopedResourceSelectorRequirement, claim *corev1.PersistentVolumeClaim) bool {
			return scope.ScopeName == corev1.ResourceQuotaScopeVolumeAttributesClass && selects(scope, ptr.Deref(claim.Spec.VolumeAttributesClassName, ""))
		},
	}
}

func claimUsage(claim *corev1.PersistentVolumeClaim) corev1.ResourceList {
	size := claim.Spec.Resources.Requests.Storage().DeepCopy()
	size.RoundUp(0)
	usage := corev1.ResourceList{corev1.ResourcePersistentVolumeClaims: count(1), corev1.ResourceRequestsStorage: size}
	if class := volume.GetPersistentVolumeClaimClass(claim); class != "" {
		prefix := corev1.ResourceName(class + ofClass)
		usage[prefix+corev1.ResourcePersistentVolumeClaims], usage[prefix+corev1.ResourceRequestsStorage] = count(1), size
	}
	return usage
}
