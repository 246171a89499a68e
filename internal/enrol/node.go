package enrol

import (
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/authentication/user"
	kubeletapis "k8s.io/kubelet/pkg/apis"
)

// NodeUID returns the UID of the Node that a user's certificate was issued for, if it is a joined machine's.
func NodeUID(who user.Info) (types.UID, bool) {
	if who != nil {
		for _, group := range who.GetGroups() {
			if uid, ok := strings.CutPrefix(group, NodeGroupPrefix); ok {
				return types.UID(uid), true
			}
		}
	}
	return "", false
}

// ReservedLabel says whether a label is Kubernetes' own, and not one by which a node describes itself.
func ReservedLabel(key string) bool {
	prefix, _, found := strings.Cut(key, "/")
	under := func(domain string) bool { return found && (prefix == domain || strings.HasSuffix(prefix, "."+domain)) }
	return (under("kubernetes.io") || under("k8s.io")) && !kubeletapis.IsKubeletLabel(key)
}
