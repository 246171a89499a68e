package authz

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/labels"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/client-go/informers"
	rbaclisters "k8s.io/client-go/listers/rbac/v1"
)

// RBAC reads the cluster's roles and bindings.
type RBAC struct {
	roles           rbaclisters.RoleLister
	bindings        rbaclisters.RoleBindingLister
	clusterRoles    rbaclisters.ClusterRoleLister
	clusterBindings rbaclisters.ClusterRoleBindingLister
}

// NewRBAC reads from the factory's caches.
func NewRBAC(factory informers.SharedInformerFactory) *RBAC {
	rbac := factory.Rbac().V1()
	return &RBAC{rbac.Roles().Lister(), rbac.RoleBindings().Lister(), rbac.ClusterRoles().Lister(), rbac.ClusterRoleBindings().Lister()}
}

// grant is a binding that applies to some user.
type grant struct {
	// namespace is empty for a ClusterRoleBinding.
	namespace, binding string
	role               rbacv1.RoleRef
	subject            rbacv1.Subject
}

func (g grant) String() string {
	subject := g.subject.Name
	if g.subject.Kind == rbacv1.ServiceAccountKind {
		subject += "/" + cmp.Or(g.subject.Namespace, g.namespace)
	}
	binding := fmt.Sprintf("ClusterRoleBinding %q", g.binding)
	if g.namespace != "" {
		binding = fmt.Sprintf("RoleBinding %q", g.binding+"/"+g.namespace)
	}
	return fmt.Sprintf("%s of %s %q to %s %q", binding, g.role.Kind, g.role.Name, g.subject.Kind, subject)
}

func (r *RBAC) grants(who user.Info, namespace string) iter.Seq[grant] {
	return func(yield func(grant) bool) {
		clusterBindings, _ := r.clusterBindings.List(labels.Everything()) // a cache cannot fail
		for _, b := range clusterBindings {
			if subject, ok := findSubject(b.Subjects, who, ""); ok && !yield(grant{"", b.Name, b.RoleRef, subject}) {
				return
			}
		}
		if namespace == "" {
			return
		}
		bindings, _ := r.bindings.RoleBindings(namespace).List(labels.Everything())
		for _, b := range bindings {
			if subject, ok := findSubject(b.Subjects, who, namespace); ok && !yield(grant{namespace, b.Name, b.RoleRef, subject}) {
				return
			}
		}
	}
}

func findSubject(subjects []rbacv1.Subject, who user.Info, namespace string) (rbacv1.Subject, bool) {
	for _, subject := range subjects {
		var matches bool
		switch subject.Kind {
		case rbacv1.UserKind:
			matches = subject.Name == who.GetName()
		case rbacv1.GroupKind:
			matches = slices.Contains(who.GetGroups(), subject.Name)
		case rbacv1.ServiceAccountKind:
			home := cmp.Or(subject.Namespace, namespace)
			matches = home != "" && serviceaccount.MatchesUsername(home, subject.Name, who.GetName())
		}
		if matches {
			return subject, true
		}
	}
	return rbacv1.Subject{}, false
}

// RoleRules returns the rules of the role that a binding in namespace refers to.
func (r *RBAC) RoleRules(ref rbacv1.RoleRef, namespace string) ([]rbacv1.PolicyRule, error) {
	if ref.Kind == "Role" {
		role, err := r.roles.Roles(namespace).Get(ref.Name)
		if err != nil {
			return nil, err
		}
		return role.Rules, nil
	}
	role, err := r.clusterRoles.Get(ref.Name)
	if err != nil {
		return nil, err
	}
	return role.Rules, nil
}

// Rules returns what a user holds in a namespace. The error names the roles
// that are bound but missing; the rules are good in spite of it.
func (r *RBAC) Rules(who user.Info, namespace string) ([]rbacv1.PolicyRule, error) {
	var held []rbacv1.PolicyRule
	var missing []error
	for grant := range r.grants(who, namespace) {
		rules, err := r.RoleRules(grant.role, namespace)
		held, missing = append(held, rules...), append(missing, err)
	}
	return held, utilerrors.NewAggregate(missing)
}

func (r *RBAC) authorize(request authorizer.Attributes) (decision authorizer.Decision, reason string) {
	var missing []error
	for grant := range r.grants(request.GetUser(), request.GetNamespace()) {
		rules, err := r.RoleRules(grant.role, request.GetNamespace())
		if err != nil {
			missing = append(missing, err)
		}
		if anyAllows(rules, request) {
			return authorizer.DecisionAllow, "RBAC: allowed by " + grant.String()
		}
	}
	if len(missing) > 0 {
		reason = fmt.Sprintf("RBAC: %v", utilerrors.NewAggregate(missing))
	}
	return authorizer.DecisionNoOpinion, reason
}

func anyAllows(rules []rbacv1.PolicyRule, request authorizer.Attributes) bool {
	for i := range rules {
		if allows(&rules[i], request) {
			return true
		}
	}
	return false
}

func allows(rule *rbacv1.PolicyRule, request authorizer.Attributes) bool {
	if !includes(rule.Verbs, request.GetVerb()) {
		return false
	}
	if !request.IsResourceRequest() {
		return slices.ContainsFunc(rule.NonResourceURLs, func(url string) bool {
			return url == request.GetPath() || strings.HasSuffix(url, "*") && strings.HasPrefix(request.GetPath(), strings.TrimRight(url, "*"))
		})
	}
	resource, subresource := request.GetResource(), request.GetSubresource()
	if subresource != "" {
		resource += "/" + subresource
	}
	return includes(rule.APIGroups, request.GetAPIGroup()) &&
		(includes(rule.Resources, resource) || subresource != "" && slices.Contains(rule.Resources, "*/"+subresource)) &&
		(len(rule.ResourceNames) == 0 || slices.Contains(rule.ResourceNames, request.GetName()))
}

func includes(list []string, item string) bool {
	return slices.Contains(list, item) || slices.Contains(list, "*")
}

// Rule writes a rule from lists that are separated by spaces. Its one group is "" for the core group.
func Rule(verbs, group, resources string, names ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{Verbs: strings.Fields(verbs), APIGroups: []string{group}, Resources: strings.Fields(resources), ResourceNames: names}
}
