package aggregation

import "k8s.io/apimachinery/pkg/runtime/schema"

// priority is upstream's rank for a built-in group, and for a version within
// it. Clients take the highest that has a resource's name.
func priority(version schema.GroupVersion) (group, within int32) {
	switch version.String() {
	case "v1":
		return 18000, 1
	case "autoscaling/v2":
		return 17500, 30
	case "resource.k8s.io/v1":
		return 16200, 21
	case "flowcontrol.apiserver.k8s.io/v1":
		return 16100, 21
	}
	group, known := map[string]int32{
		"apiregistration.k8s.io": 20000, "apps": 17800, "events.k8s.io": 17750, "authentication.k8s.io": 17700,
		"authorization.k8s.io": 17600, "autoscaling": 17500, "batch": 17400, "certificates.k8s.io": 17300,
		"networking.k8s.io": 17200, "policy": 17100, "rbac.authorization.k8s.io": 17000, "storage.k8s.io": 16800,
		"admissionregistration.k8s.io": 16700, "apiextensions.k8s.io": 16700, "scheduling.k8s.io": 16600,
		"coordination.k8s.io": 16500, "node.k8s.io": 16300, "discovery.k8s.io": 16200,
	}[version.Group]
	if !known {
		return 100, 100 // an extension, ranked as metrics-server ranks itself
	}
	return group, 15
}
