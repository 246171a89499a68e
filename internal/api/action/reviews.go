package action

import (
	"context"
	"fmt"
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/coracle/coracle/internal/token"
)

func (a Access) reviewToken(ctx context.Context, review *authenticationv1.TokenReview) error {
	if review.Spec.Token == "" {
		return apierrors.NewBadRequest("token is required for TokenReview in authentication")
	}
	audiences := review.Spec.Audiences
	if len(audiences) == 0 {
		audiences = []string{token.Issuer}
	}
	response, ok, err := a.Tokens.AuthenticateToken(authenticator.WithAudiences(ctx, audiences), review.Spec.Token)
	switch {
	case err != nil:
		review.Status = authenticationv1.TokenReviewStatus{Error: fmt.Sprintf("[invalid bearer token, %v]", err)}
	case !ok:
		review.Status = authenticationv1.TokenReviewStatus{Error: "invalid bearer token"}
	default:
		review.Status = authenticationv1.TokenReviewStatus{Authenticated: true, User: userInfo(response.User), Audiences: response.Audiences}
		review.Status.User.Groups = append(review.Status.User.Groups, user.AllAuthenticated)
	}
	return nil
}

func reviewSelf(ctx context.Context, review *authenticationv1.SelfSubjectReview) error {
	review.ObjectMeta = metav1.ObjectMeta{CreationTimestamp: metav1.Now()}
	review.Status.UserInfo = userInfo(caller(ctx))
	return nil
}

func (a Access) reviewSubject(ctx context.Context, review *authorizationv1.SubjectAccessReview) (err error) {
	review.Status, err = a.decide(ctx, "SubjectAccessReview", review.Spec, nil)
	return err
}

func (a Access) reviewLocalSubject(ctx context.Context, review *authorizationv1.LocalSubjectAccessReview) (err error) {
	var errs field.ErrorList
	if resource := review.Spec.ResourceAttributes; resource != nil && resource.Namespace != review.Namespace {
		errs = append(errs, field.Invalid(field.NewPath("spec.resourceAttributes.namespace"), resource.Namespace, "must match metadata.namespace"))
	}
	if other := review.Spec.NonResourceAttributes; other != nil {
		errs = append(errs, field.Invalid(field.NewPath("spec.nonResourceAttributes"), other, "disallowed on this kind of request"))
	}
	review.Status, err = a.decide(ctx, "LocalSubjectAccessReview", review.Spec, errs)
	return err
}

func (a Access) reviewOwnAccess(ctx context.Context, review *authorizationv1.SelfSubjectAccessReview) (err error) {
	who := caller(ctx)
	review.Status, err = a.decide(ctx, "SelfSubjectAccessReview", authorizationv1.SubjectAccessReviewSpec{
		ResourceAttributes: review.Spec.ResourceAttributes, NonResourceAttributes: review.Spec.NonResourceAttributes,
		User: who.GetName(), Groups: who.GetGroups(), UID: who.GetUID(),
	}, nil)
	return err
}

func (a Access) decide(ctx context.Context, kind string, spec authorizationv1.SubjectAccessReviewSpec, errs field.ErrorList,
) (status authorizationv1.SubjectAccessReviewStatus, err error) {
	if errs = append(errs, validateQuestion(spec)...); len(errs) > 0 {
		return status, apierrors.NewInvalid(schema.GroupKind{Group: authorizationv1.GroupName, Kind: kind}, "", errs)
	}
	decision, reason, err := a.Authorizer.Authorize(ctx, attributes(spec))
	status = authorizationv1.SubjectAccessReviewStatus{Allowed: decision == authorizer.DecisionAllow, Reason: reason}
	if err != nil {
		status.EvaluationError = err.Error()
	}
	return status, nil
}

func validateQuestion(spec authorizationv1.SubjectAccessReviewSpec) (errs field.ErrorList) {
	path := field.NewPath("spec")
	switch {
	case spec.ResourceAttributes != nil && spec.NonResourceAttributes != nil:
		errs = append(errs, field.Invalid(path.Child("nonResourceAttributes"), spec.NonResourceAttributes, "cannot be specified in combination with resourceAttributes"))
	case spec.ResourceAttributes == nil && spec.NonResourceAttributes == nil:
		errs = append(errs, field.Invalid(path.Child("resourceAttributes"), spec.ResourceAttributes, "exactly one of nonResourceAttributes or resourceAttributes must be specified"))
	}
	if spec.User == "" && len(spec.Groups) == 0 {
		errs = append(errs, field.Invalid(path.Child("user"), spec.User, "at least one of user or group must be specified"))
	}
	return errs
}

func attributes(spec authorizationv1.SubjectAccessReviewSpec) authorizer.Attributes {
	who := &user.DefaultInfo{Name: spec.User, Groups: spec.Groups, UID: spec.UID}
	r := spec.ResourceAttributes
	if r == nil {
		return authorizer.AttributesRecord{User: who, Verb: spec.NonResourceAttributes.Verb, Path: spec.NonResourceAttributes.Path}
	}
	record := authorizer.AttributesRecord{
		User: who, ResourceRequest: true, Verb: r.Verb, Namespace: r.Namespace, Name: r.Name,
		APIGroup: r.Group, APIVersion: r.Version, Resource: r.Resource, Subresource: r.Subresource,
	}
	if r.FieldSelector != nil {
		if selector, err := fields.ParseSelector(r.FieldSelector.RawSelector); err == nil {
			record.FieldSelectorRequirements = selector.Requirements()
		}
	}
	return record
}

func (a Access) reviewOwnRules(ctx context.Context, review *authorizationv1.SelfSubjectRulesReview) error {
	if review.Spec.Namespace == "" {
		return apierrors.NewBadRequest("no namespace on request")
	}
	rules, err := a.RBAC.Rules(caller(ctx), review.Spec.Namespace)
	status := authorizationv1.SubjectRulesReviewStatus{
		ResourceRules: []authorizationv1.ResourceRule{}, NonResourceRules: []authorizationv1.NonResourceRule{},
	}
	if err != nil {
		status.EvaluationError = err.Error()
	}
	for _, rule := range rules {
		if len(rule.Resources) > 0 {
			status.ResourceRules = append(status.ResourceRules, authorizationv1.ResourceRule{
				Verbs: rule.Verbs, APIGroups: rule.APIGroups, Resources: rule.Resources, ResourceNames: rule.ResourceNames,
			})
		}
		if len(rule.NonResourceURLs) > 0 {
			status.NonResourceRules = append(status.NonResourceRules, authorizationv1.NonResourceRule{Verbs: rule.Verbs, NonResourceURLs: rule.NonResourceURLs})
		}
	}
	review.Status = status
	return nil
}

// caller is the request's user, which every request has by the time it reaches a store.
func caller(ctx context.Context) user.Info {
	who, _ := request.UserFrom(ctx)
	return who
}

func userInfo(who user.Info) authenticationv1.UserInfo {
	info := authenticationv1.UserInfo{
		Username: who.GetName(), UID: who.GetUID(), Groups: slices.Clone(who.GetGroups()), Extra: map[string]authenticationv1.ExtraValue{},
	}
	for key, values := range who.GetExtra() {
		info.Extra[key] = values
	}
	return info
}
