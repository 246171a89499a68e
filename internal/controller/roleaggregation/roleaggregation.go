// Package roleaggregation gives a ClusterRole with an aggregationRule the rules of the roles that it selects.
package roleaggregation

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/coracle/coracle/internal/controller"
)

// New makes the controller.
func New(env controller.Env) controller.Controller {
	roles := env.Informers.Rbac().V1().ClusterRoles()
	// There are few aggregated roles, and any change may touch them all, so one key stands for them.
	loop := controller.NewLoop("clusterrole-aggregation", 1, func(ctx context.Context, _ controller.Key) (time.Time, error) {
		all, _ := roles.Lister().List(labels.Everything()) // a cache cannot fail
		slices.SortFunc(all, func(a, b *rbacv1.ClusterRole) int { return strings.Compare(a.Name, b.Name) })
		var errs []error
		for _, role := range all {
			if role.AggregationRule == nil {
				continue
			}
			if rules := aggregate(role, all); !equality.Semantic.DeepEqual(rules, role.Rules) {
				role = role.DeepCopy()
				role.Rules = rules
				_, err := env.Client.RbacV1().ClusterRoles().Update(ctx, role, metav1.UpdateOptions{FieldManager: "clusterrole-aggregation-controller"})
				errs = append(errs, err)
			}
		}
		return time.Time{}, errors.Join(errs...)
	})
	controller.Watch(loop, roles.Informer(), func(_, _ *rbacv1.ClusterRole) { loop.Add(controller.Key{}) })
	return loop
}

// aggregate collects the distinct rules of those of all that a role selects.
func aggregate(role *rbacv1.ClusterRole, all []*rbacv1.ClusterRole) (rules []rbacv1.PolicyRule) {
	for _, labelSelector := range role.AggregationRule.ClusterRoleSelectors {
		selector, err := metav1.LabelSelectorAsSelector(&labelSelector)
		if err != nil {
			continue // validation admits none such
		}
		for _, part := range all {
			if part.Name == role.Name || !selector.Matches(labels.Set(part.Labels)) {
				continue
			}
			for _, rule := range part.Rules {
				if !slices.ContainsFunc(rules, func(known rbacv1.PolicyRule) bool { return reflect.DeepEqual(known, rule) }) {
					rules = append(rules, rule)
				}
			}
		}
	}
	return rules
}
