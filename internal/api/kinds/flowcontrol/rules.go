package flowcontrol

import (
	"fmt"
	"slices"
	"strings"

	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/apis/flowcontrol/bootstrap"
	"k8s.io/apiserver/pkg/util/shufflesharding"

	"github.com/coracle/coracle/internal/api/kinds/check"
	"github.com/coracle/coracle/internal/api/kinds/table"
)

const wildcard = "*"

func validateSchema(at check.At, s *flowcontrolv1.FlowSchema) {
	at, spec := at.Child("spec"), &s.Spec
	switch precedence := at.Child("matchingPrecedence"); {
	case spec.MatchingPrecedence < 1:
		precedence.Invalid(spec.MatchingPrecedence, "must be a positive value")
	case spec.MatchingPrecedence > 10000:
		precedence.Invalid(spec.MatchingPrecedence, "must not be greater than 10000")
	case spec.MatchingPrecedence == 1 && s.Name != flowcontrolv1.FlowSchemaNameExempt:
		precedence.Invalid(spec.MatchingPrecedence, "only the schema named 'exempt' may have matchingPrecedence 1")
	}
	if method := spec.DistinguisherMethod; method != nil {
		check.OneOf(at.Child("distinguisherMethod", "type"), method.Type, "ByNamespace", "ByUser")
	}
	if level := at.Child("priorityLevelConfiguration", "name"); level.NotEmpty(len(spec.PriorityLevelConfiguration.Name), "must reference a priority level") {
		level.Is(spec.PriorityLevelConfiguration.Name, check.Subdomain)
	}
	for i, rule := range spec.Rules {
		validateRule(at.Child("rules").Index(i), rule)
	}
	for _, fixed := range bootstrap.MandatoryFlowSchemas {
		if s.Name == fixed.Name && !check.Same(*spec, fixed.Spec) {
			at.Invalidf(spec, "spec of '%s' must equal the fixed value", s.Name)
		}
	}
}

func validateRule(at check.At, rule flowcontrolv1.PolicyRulesWithSubjects) {
	at.Child("subjects").NotEmpty(len(rule.Subjects), "subjects must contain at least one value")
	for i := range rule.Subjects {
		validateSubject(at.Child("subjects").Index(i), &rule.Subjects[i])
	}
	at.NotEmpty(len(rule.ResourceRules)+len(rule.NonResourceRules), "at least one of resourceRules and nonResourceRules has to be non-empty")
	for i, r := range rule.ResourceRules {
		at := at.Child("resourceRules").Index(i)
		validateVerbs(at, r.Verbs)
		validateList(at, "apiGroups", r.APIGroups, "resource rules must supply at least one api group", "api groups")
		validateList(at, "resources", r.Resources, "resource rules must supply at least one resource", "resources")
		if len(r.Namespaces) > 0 || !r.ClusterScope {
			if validateList(at, "namespaces", r.Namespaces, "resource rules that are not cluster scoped must supply at least one namespace", "namespaces") {
				at.Child("namespaces").Each(r.Namespaces, check.Label)
			}
		}
	}
	for i, r := range rule.NonResourceRules {
		at := at.Child("nonResourceRules").Index(i)
		validateVerbs(at, r.Verbs)
		if validateList(at, "nonResourceURLs", r.NonResourceURLs, "nonResourceURLs must contain at least one value", "non-resource URLs") {
			at.Child("nonResourceURLs").Each(r.NonResourceURLs, urlPattern)
		}
	}
}

// validateList requires items, or the wildcard alone. It says whether there are items to check.
func validateList(at check.At, name string, items []string, missing, what string) bool {
	at.Child(name).NotEmpty(len(items), missing)
	all := slices.Contains(items, wildcard)
	if all && len(items) > 1 {
		at.Child(name).Invalid(items, "if '*' is present, must not specify other "+what)
	}
	return !all
}

func validateVerbs(at check.At, verbs []string) {
	known := []string{"create", "delete", "deletecollection", "get", "list", "patch", "proxy", "update", "watch"}
	if validateList(at, "verbs", verbs, "verbs must contain at least one value", "verbs") && !sets.New(known...).HasAll(verbs...) {
		at.Child("verbs").NotSupported(verbs, known...)
	}
}

func urlPattern(p string) []string {
	problems := check.Complaints(
		check.If(p == "", "must not be empty"),
		check.If(!strings.HasPrefix(p, "/"), "must start with slash"),
		check.If(strings.Contains(p, " "), "must not contain white-space"),
		check.If(strings.Contains(p, "//"), "must not contain double slash"),
		check.If(strings.Contains(strings.TrimSuffix(p, "/*"), wildcard), "wildcard can only do suffix matching"))
	return problems[:min(1, len(problems))]
}

func validateSubject(at check.At, s *flowcontrolv1.Subject) {
	if !check.OneOf(at.Child("kind"), s.Kind, flowcontrolv1.SubjectKindGroup, flowcontrolv1.SubjectKindServiceAccount, flowcontrolv1.SubjectKindUser) {
		return
	}
	member := func(name string, of flowcontrolv1.SubjectKind, set bool) bool {
		if s.Kind == of && !set {
			at.Child(name).Required(fmt.Sprintf("%s is required when subject kind is '%s'", name, of))
		} else if s.Kind != of && set {
			at.Child(name).Forbidden(fmt.Sprintf("%s is forbidden when subject kind is not '%s'", name, of))
		}
		return s.Kind == of && set
	}
	if member("user", flowcontrolv1.SubjectKindUser, s.User != nil) {
		at.Child("user", "name").Present(s.User.Name)
	}
	if member("group", flowcontrolv1.SubjectKindGroup, s.Group != nil) {
		at.Child("group", "name").Present(s.Group.Name)
	}
	if member("serviceAccount", flowcontrolv1.SubjectKindServiceAccount, s.ServiceAccount != nil) {
		if s.ServiceAccount.Name != wildcard {
			at.Child("serviceAccount", "name").Needs(s.ServiceAccount.Name, check.Subdomain)
		}
		if namespace := at.Child("serviceAccount", "namespace"); namespace.NotEmpty(len(s.ServiceAccount.Namespace), "must specify namespace for service account") {
			namespace.Is(s.ServiceAccount.Namespace, check.Label)
		}
	}
}

func validateLevel(at check.At, l *flowcontrolv1.PriorityLevelConfiguration) {
	at, spec := at.Child("spec"), &l.Spec
	if (l.Name == flowcontrolv1.PriorityLevelConfigurationNameExempt) != (spec.Type == flowcontrolv1.PriorityLevelEnablementExempt) {
		at.Child("type").Invalid(spec.Type, "must be 'Exempt' if and only if `name` is 'exempt'")
	}
	switch {
	case !check.OneOf(at.Child("type"), spec.Type, flowcontrolv1.PriorityLevelEnablementExempt, flowcontrolv1.PriorityLevelEnablementLimited):
	case spec.Type == flowcontrolv1.PriorityLevelEnablementExempt:
		at.ForbidSet(spec, "must be nil if the type is not Limited", "limited")
		if spec.Exempt != nil {
			validateShares(at.Child("exempt"), spec.Exempt.NominalConcurrencyShares, spec.Exempt.LendablePercent)
		}
	default:
		at.ForbidSet(spec, "must be nil if the type is Limited", "exempt")
		validateLimited(at.Child("limited"), spec.Limited)
	}
	if fixed := bootstrap.MandatoryPriorityLevelConfigurationCatchAll; l.Name == fixed.Name && !check.Same(*spec, fixed.Spec) {
		at.Invalidf(spec, "spec of '%s' must equal the fixed value", l.Name)
	}
}

func validateShares(at check.At, nominal, lendable *int32) {
	check.AtLeast(at.Child("nominalConcurrencyShares"), nominal, 0, "must be a non-negative integer")
	check.InRange(at.Child("lendablePercent"), lendable, 0, 100)
}

func validateLimited(at check.At, l *flowcontrolv1.LimitedPriorityLevelConfiguration) {
	if l == nil {
		at.Required("must not be empty when type is Limited")
		return
	}
	validateShares(at, l.NominalConcurrencyShares, l.LendablePercent)
	check.AtLeast(at.Child("borrowingLimitPercent"), l.BorrowingLimitPercent, 0, "if specified, must be a non-negative integer")
	switch at, response := at.Child("limitResponse"), &l.LimitResponse; {
	case !check.OneOf(at.Child("type"), response.Type, flowcontrolv1.LimitResponseTypeQueue, flowcontrolv1.LimitResponseTypeReject):
	case response.Type == flowcontrolv1.LimitResponseTypeReject:
		at.ForbidSet(response, "must be nil if limited.limitResponse.type is not Limited", "queuing")
	case response.Queuing == nil:
		at.Child("queuing").Required("must not be empty if limited.limitResponse.type is Limited")
	default:
		validateQueuing(at.Child("queuing"), response.Queuing)
	}
}

func validateQueuing(at check.At, q *flowcontrolv1.QueuingConfiguration) {
	check.AtLeast(at.Child("queueLengthLimit"), &q.QueueLengthLimit, 1, "must be positive")
	check.AtLeast(at.Child("queues"), &q.Queues, 1, "must be positive")
	check.AtMost(at.Child("queues"), &q.Queues, 10_000_000)
	switch hand := at.Child("handSize"); {
	case q.HandSize < 1:
		hand.Invalid(q.HandSize, "must be positive")
	case q.HandSize > q.Queues:
		hand.Invalidf(q.HandSize, "should not be greater than queues (%d)", q.Queues)
	case shufflesharding.RequiredEntropyBits(int(q.Queues), int(q.HandSize)) > shufflesharding.MaxHashBits:
		hand.Invalidf(q.HandSize, "required entropy bits of deckSize %d and handSize %d should not be greater than %d", q.Queues, q.HandSize, shufflesharding.MaxHashBits)
	}
}

func validateSchemaStatus(at check.At, s, _ *flowcontrolv1.FlowSchema) {
	validateConditionTypes(at, table.Each(s.Status.Conditions, func(c flowcontrolv1.FlowSchemaCondition) string { return string(c.Type) }))
}

func validateLevelStatus(at check.At, l, _ *flowcontrolv1.PriorityLevelConfiguration) {
	validateConditionTypes(at, table.Each(l.Status.Conditions, func(c flowcontrolv1.PriorityLevelConfigurationCondition) string { return string(c.Type) }))
}

func validateConditionTypes(at check.At, names []string) {
	seen := check.Seen[string]{}
	for i, name := range names {
		at := at.Child("status", "conditions").Index(i).Child("type")
		seen.Unique(at, name)
		at.Present(name)
	}
}
