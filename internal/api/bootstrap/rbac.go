package bootstrap

import (
	"reflect"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/component-helpers/auth/rbac/validation"
)

const aggregateLabel = "rbac.authorization.k8s.io/aggregate-to-"

func defaultsMeta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name:        name,
		Labels:      map[string]string{"kubernetes.io/bootstrapping": "rbac-defaults"},
		Annotations: map[string]string{rbacv1.AutoUpdateAnnotationKey: "true"},
	}
}

// protected says whether an administrator asked that a default be left as they made it.
func protected(obj metav1.Object) bool {
	return obj.GetAnnotations()[rbacv1.AutoUpdateAnnotationKey] == "false"
}

// clusterRoles gives a stored role back the rules that it lacks, and leaves any that were added.
func (s *System) clusterRoles() (steps []step) {
	for _, role := range slices.Concat(userRoles(), systemRoles(), s.config.Roles) {
		steps = append(steps, ensure(s.client.RbacV1().ClusterRoles(), s.informers.Rbac().V1().ClusterRoles().Lister().Get, role,
			func(stored *rbacv1.ClusterRole) {
				if protected(stored) || role.AggregationRule != nil || reflect.DeepEqual(stored.Rules, role.Rules) {
					return
				}
				_, missing := validation.Covers(stored.Rules, role.Rules)
				stored.Rules = append(stored.Rules, missing...)
			}))
	}
	return steps
}

func (s *System) clusterRoleBindings() (steps []step) {
	bindings := slices.Clone(s.config.Bindings)
	for name, subjects := range defaultSubjects() {
		bindings = append(bindings, &rbacv1.ClusterRoleBinding{
			ObjectMeta: defaultsMeta(name), Subjects: subjects,
			RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: name},
		})
	}
	for _, binding := range bindings {
		steps = append(steps, ensure(s.client.RbacV1().ClusterRoleBindings(), s.informers.Rbac().V1().ClusterRoleBindings().Lister().Get, binding,
			func(stored *rbacv1.ClusterRoleBinding) {
				for _, subject := range binding.Subjects {
					if !protected(stored) && !slices.Contains(stored.Subjects, subject) {
						stored.Subjects = append(stored.Subjects, subject)
					}
				}
			}))
	}
	return steps
}

// defaultSubjects lists who is bound to each role, by a binding of the role's name.
func defaultSubjects() map[string][]rbacv1.Subject {
	subjects := func(kind string, names ...string) (list []rbacv1.Subject) {
		for _, name := range names {
			list = append(list, rbacv1.Subject{APIGroup: rbacv1.GroupName, Kind: kind, Name: name})
		}
		return list
	}
	return map[string][]rbacv1.Subject{
		"cluster-admin":                           subjects(rbacv1.GroupKind, user.SystemPrivilegedGroup),
		"system:basic-user":                       subjects(rbacv1.GroupKind, user.AllAuthenticated),
		"system:discovery":                        subjects(rbacv1.GroupKind, user.AllAuthenticated),
		"system:public-info-viewer":               subjects(rbacv1.GroupKind, user.AllAuthenticated, user.AllUnauthenticated),
		"system:coracle:settings-viewer":          subjects(rbacv1.GroupKind, user.AllAuthenticated),
		"system:coracle:simulated-nodes":          subjects(rbacv1.UserKind, "system:coracle:simulated-nodes"),
		"system:monitoring":                       subjects(rbacv1.GroupKind, user.MonitoringGroup),
		"system:service-account-issuer-discovery": subjects(rbacv1.GroupKind, serviceaccount.AllServiceAccountsGroup),
		"system:node-proxier":                     subjects(rbacv1.UserKind, user.KubeProxy),
		"system:kube-scheduler":                   subjects(rbacv1.UserKind, user.KubeScheduler),
		"system:volume-scheduler":                 subjects(rbacv1.UserKind, user.KubeScheduler),
	}
}
