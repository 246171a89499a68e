// Package authz decides what a user may do: anything as a member of
// system:masters, what its pods need as a node, and otherwise what RBAC grants.
package authz

import (
	"context"
	"slices"

	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
)

// New allows what any of the three authorizers does.
func New(nodes *Nodes, rbac *RBAC) authorizer.Authorizer {
	return authorizer.AuthorizerFunc(func(ctx context.Context, request authorizer.Attributes) (authorizer.Decision, string, error) {
		if Privileged(request.GetUser()) {
			return authorizer.DecisionAllow, "", nil
		}
		decision, nodeReason, err := nodes.Authorize(ctx, request)
		if err != nil || decision != authorizer.DecisionNoOpinion {
			return decision, nodeReason, err
		}
		decision, reason := rbac.authorize(request)
		if reason == "" {
			reason = nodeReason
		}
		return decision, reason, nil
	})
}

// Privileged says whether a user is beyond every check.
func Privileged(who user.Info) bool {
	return who != nil && slices.Contains(who.GetGroups(), user.SystemPrivilegedGroup)
}
