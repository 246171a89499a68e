package admit

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/component-helpers/auth/rbac/validation"

	"github.com/coracle/coracle/internal/api/authz"
	"github.com/coracle/coracle/internal/api/kinds/kind"
)

type escalation struct {
	authorizer authorizer.Authorizer
	rbac       *authz.RBAC
}

// preventEscalation lets a user write or bind a role only with rights that
// they hold themselves, unless they may use the verb escalate or bind.
func preventEscalation(authorizer authorizer.Authorizer, rbac *authz.RBAC) plugin {
	return plugin{mutate: []handler{knownRoleKind}, validate: []handler{escalation{authorizer, rbac}.check}}
}

// knownRoleKind gives the answer that upstream's escalation check gives, ahead of validation,
// to everyone outside system:masters. That includes the administrator whom kind and kubeadm set up.
func knownRoleKind(_ context.Context, r request) error {
	var role rbacv1.RoleRef
	switch obj := r.GetObject().(type) {
	case *rbacv1.RoleBinding:
		role = obj.RoleRef
	case *rbacv1.ClusterRoleBinding:
		role = obj.RoleRef
	default:
		return nil
	}
	if role.Kind == "Role" || role.Kind == "ClusterRole" {
		return nil
	}
	return &apierrors.StatusError{ErrStatus: metav1.Status{
		Status: metav1.StatusFailure, Code: http.StatusInternalServerError, Message: fmt.Sprintf("unsupported role reference kind: %q", role.Kind),
	}}
}

func (e escalation) check(ctx context.Context, r request) error {
	if r.GetResource().Group != rbacv1.GroupName || r.GetOperation() == admission.Delete || authz.Privileged(r.GetUserInfo()) || onlyCollects(r) {
		return nil
	}
	switch obj := r.GetObject().(type) {
	case *rbacv1.RoleBinding:
		return e.checkBinding(ctx, r, obj.RoleRef)
	case *rbacv1.ClusterRoleBinding:
		return e.checkBinding(ctx, r, obj.RoleRef)
	case *rbacv1.Role:
		return e.checkRole(ctx, r, obj.Rules, false)
	case *rbacv1.ClusterRole:
		old, _ := r.GetOldObject().(*rbacv1.ClusterRole)
		return e.checkRole(ctx, r, obj.Rules, obj.AggregationRule != nil || old != nil && old.AggregationRule != nil)
	}
	return nil
}

// onlyCollects says whether an update changes nothing but what garbage collection does.
func onlyCollects(r request) bool {
	old, ok := r.GetOldObject().(kind.Object)
	if !ok {
		return false
	}
	obj := r.GetObject().DeepCopyObject().(kind.Object)
	obj.SetOwnerReferences(old.GetOwnerReferences())
	obj.SetFinalizers(old.GetFinalizers())
	obj.SetManagedFields(old.GetManagedFields())
	obj.GetObjectKind().SetGroupVersionKind(old.GetObjectKind().GroupVersionKind())
	return equality.Semantic.DeepEqual(obj, old)
}

func (e escalation) may(ctx context.Context, r request, verb, resource, name string) bool {
	return allowed(ctx, e.authorizer, authorizer.AttributesRecord{
		User: r.GetUserInfo(), Verb: verb, APIGroup: rbacv1.GroupName, Resource: resource, Namespace: r.GetNamespace(), Name: name,
	})
}

func (e escalation) checkRole(ctx context.Context, r request, rules []rbacv1.PolicyRule, aggregates bool) error {
	if e.may(ctx, r, "escalate", r.GetResource().Resource, r.GetName()) {
		return nil
	}
	if err := e.holds(r, rules); err != nil {
		return forbid(r, err)
	}
	everything := []rbacv1.PolicyRule{authz.Rule("*", "*", "*"), {Verbs: []string{"*"}, NonResourceURLs: []string{"*"}}}
	if aggregates && e.holds(r, everything) != nil {
		return forbid(r, errors.New("must have cluster-admin privileges to use the aggregationRule"))
	}
	return nil
}

func (e escalation) checkBinding(ctx context.Context, r request, role rbacv1.RoleRef) error {
	resource := strings.ToLower(role.Kind) + "s"
	if e.may(ctx, r, "bind", resource, role.Name) {
		return nil
	}
	rules, err := e.rbac.RoleRules(role, r.GetNamespace())
	if err != nil {
		return apierrors.NewNotFound(r.GetResource().GroupResource(), role.Name)
	}
	return forbid(r, e.holds(r, rules))
}

func (e escalation) holds(r request, rules []rbacv1.PolicyRule) error {
	who := r.GetUserInfo()
	held, unresolved := e.rbac.Rules(who, r.GetNamespace())
	covered, missing := validation.Covers(held, rules)
	if covered {
		return nil
	}
	err := fmt.Errorf("user %q (groups=%q) is attempting to grant RBAC permissions not currently held:\n%s",
		who.GetName(), who.GetGroups(), strings.Join(describeRules(missing), "\n"))
	if unresolved != nil {
		return fmt.Errorf("%w; resolution errors: %w", err, unresolved)
	}
	return err
}

// describeRules gives a line to each target of rules that have one target and one verb.
func describeRules(rules []rbacv1.PolicyRule) (lines []string) {
	verbs := map[string][]string{}
	for _, rule := range rules {
		var target strings.Builder
		for i, list := range [][]string{rule.APIGroups, rule.Resources, rule.NonResourceURLs, rule.ResourceNames} {
			if len(list) > 0 {
				fmt.Fprintf(&target, "%s:%q, ", []string{"APIGroups", "Resources", "NonResourceURLs", "ResourceNames"}[i], list)
			}
		}
		verbs[target.String()] = append(verbs[target.String()], rule.Verbs...)
	}
	for target, list := range verbs {
		lines = append(lines, fmt.Sprintf("{%sVerbs:%q}", target, list))
	}
	slices.Sort(lines)
	return lines
}
