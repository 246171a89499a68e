package bootstrap

import (
	"context"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/internal/api/authz"
)

// FrontProxyUser is the name in the certificate that aggregated API servers are called with.
const FrontProxyUser = "front-proxy-client"

const serviceName = "kubernetes"

func systemNamespaces() []string {
	return []string{metav1.NamespaceDefault, metav1.NamespaceSystem, metav1.NamespacePublic, corev1.NamespaceNodeLease}
}

func (s *System) namespaces() (steps []step) {
	for _, name := range systemNamespaces() {
		steps = append(steps, ensure(s.client.CoreV1().Namespaces(), s.informers.Core().V1().Namespaces().Lister().Get,
			&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, nil))
	}
	return steps
}

func (s *System) priorityClasses() []step {
	class := func(name string, value int32, description string) step {
		return ensure(s.client.SchedulingV1().PriorityClasses(), s.informers.Scheduling().V1().PriorityClasses().Lister().Get,
			&schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Value: value, Description: description}, nil)
	}
	return []step{
		class("system-cluster-critical", 2000000000, "For pods that the cluster needs, on whichever node."),
		class("system-node-critical", 2000001000, "For pods that their own node needs."),
	}
}

func (s *System) serviceRange() []step {
	client := s.client.NetworkingV1().ServiceCIDRs()
	return []step{func(ctx context.Context) error {
		wanted := &networkingv1.ServiceCIDR{
			ObjectMeta: metav1.ObjectMeta{Name: serviceName},
			Spec:       networkingv1.ServiceCIDRSpec{CIDRs: []string{s.config.Services.Masked().String()}},
		}
		return ensure(client, uncached(ctx, client.Get), wanted, nil)(ctx)
	}}
}

// extensionAuthentication tells aggregated API servers whom to trust, and lets them be allowed to read it.
func (s *System) extensionAuthentication() []step {
	const name = "extension-apiserver-authentication"
	list := func(item string) string { return "[" + strconv.Quote(item) + "]" }
	wanted := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string]string{
		"client-ca-file":                     string(s.config.Secrets.Cluster.PEM.Cert),
		"requestheader-client-ca-file":       string(s.config.Secrets.FrontProxy.PEM.Cert),
		"requestheader-allowed-names":        list(FrontProxyUser),
		"requestheader-username-headers":     list("X-Remote-User"),
		"requestheader-uid-headers":          list("X-Remote-Uid"),
		"requestheader-group-headers":        list("X-Remote-Group"),
		"requestheader-extra-headers-prefix": list("X-Remote-Extra-"),
	}}
	client := s.client.CoreV1().ConfigMaps(metav1.NamespaceSystem)
	reader := &rbacv1.Role{ObjectMeta: defaultsMeta(name + "-reader"), Rules: []rbacv1.PolicyRule{authz.Rule(read, "", "configmaps", name)}}
	return []step{
		func(ctx context.Context) error {
			return ensure(client, uncached(ctx, client.Get), wanted, func(stored *corev1.ConfigMap) { stored.Data = wanted.Data })(ctx)
		},
		ensure(s.client.RbacV1().Roles(metav1.NamespaceSystem), s.informers.Rbac().V1().Roles().Lister().Roles(metav1.NamespaceSystem).Get, reader, nil),
	}
}
