package admissionregistration

import (
	"slices"
	"strings"
	"sync"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	plugincel "k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/matchconditions"
	"k8s.io/apiserver/pkg/cel/environment"

	"github.com/coracle/coracle/internal/api/kinds/check"
)

func validateRule(at check.At, rule admissionv1.RuleWithOperations) {
	validateWildcardList(at.Child("operations"), rule.Operations, "operations")
	for i, operation := range rule.Operations {
		check.OneOf(at.Child("operations").Index(i), operation, "*", "CONNECT", "CREATE", "DELETE", "UPDATE")
	}
	validateWildcardList(at.Child("apiGroups"), rule.APIGroups, "API groups")
	validateWildcardList(at.Child("apiVersions"), rule.APIVersions, "API versions")
	for i, version := range rule.APIVersions {
		at.Child("apiVersions").Index(i).Present(version)
	}
	validateResources(at.Child("resources"), rule.Resources)
	check.OptionalOneOf(at.Child("scope"), rule.Scope, admissionv1.AllScopes, admissionv1.ClusterScope, admissionv1.NamespacedScope)
}

func validateWildcardList[S ~string](at check.At, items []S, what string) {
	at.NotEmpty(len(items), "")
	if len(items) > 1 && slices.Contains(items, "*") {
		at.Invalid(items, "if '*' is present, must not specify other "+what)
	}
}

// validateResources refuses an entry that an earlier wildcard covers.
func validateResources(at check.At, resources []string) {
	at.NotEmpty(len(resources), "")
	lastPlain := ""
	for i, entry := range resources {
		name, sub, hasSub := strings.Cut(entry, "/")
		if !at.Index(i).Present(entry) {
			continue
		}
		if !hasSub {
			lastPlain = name
			continue
		}
		for _, wildcard := range []string{name + "/*", "*/" + sub} {
			if slices.Contains(resources[:i], wildcard) {
				at.Index(i).Invalidf(entry, "if '%s' is present, must not specify %s", wildcard, entry)
			}
		}
	}
	if len(resources) > 1 && slices.Contains(resources, "*/*") {
		at.Invalid(resources, "if '*/*' is present, must not specify other resources")
	}
	if slices.Contains(resources, "*") && lastPlain != "*" {
		at.Invalid(resources, "if '*' is present, must not specify other resources without subresources")
	}
}

func validateMatch(at check.At, m *admissionv1.MatchResources) {
	if m == nil {
		return
	}
	check.OptionalOneOf(at.Child("matchPolicy"), m.MatchPolicy, admissionv1.Equivalent, admissionv1.Exact)
	at.Child("namespaceSelector").Selector(m.NamespaceSelector)
	at.Child("objectSelector").Selector(m.ObjectSelector)
	validateNamedRules(at.Child("resourceRules"), m.ResourceRules)
	validateNamedRules(at.Child("excludeResourceRules"), m.ExcludeResourceRules)
}

func validateNamedRules(at check.At, rules []admissionv1.NamedRuleWithOperations) {
	for i, rule := range rules {
		names := check.Seen[string]{}
		for j, name := range rule.ResourceNames {
			at := at.Index(i).Child("resourceNames").Index(j)
			at.Is(name, check.PathSegment)
			names.Unique(at, name)
		}
		validateRule(at.Index(i), rule.RuleWithOperations)
	}
}

func validateMatchConditions(at check.At, conditions []admissionv1.MatchCondition, hasParams bool) {
	at.MaxItems(len(conditions), 64)
	names := check.Seen[string]{}
	for i, c := range conditions {
		at := at.Index(i)
		if expression := strings.TrimSpace(c.Expression); at.Child("expression").Present(expression) {
			compile(at.Child("expression"), plainCompiler(), &matchconditions.MatchCondition{Expression: expression},
				plugincel.OptionalVariableDeclarations{HasParams: hasParams, HasAuthorizer: true})
		}
		at.Child("name").Needs(c.Name, check.Qualified)
		if c.Name != "" {
			names.Unique(at.Child("name"), c.Name)
		}
	}
}

func celEnvironment() *environment.EnvSet {
	return environment.MustBaseEnvSet(environment.DefaultCompatibilityVersion())
}

var plainCompiler = sync.OnceValue(func() plugincel.Compiler { return plugincel.NewCompiler(celEnvironment()) })

func compile(at check.At, compiler plugincel.Compiler, expression plugincel.ExpressionAccessor, variables plugincel.OptionalVariableDeclarations) {
	reportCompilation(at, expression, compiler.CompileCELExpression(expression, variables, environment.NewExpressions))
}

func reportCompilation(at check.At, expression plugincel.ExpressionAccessor, result plugincel.CompilationResult) {
	if result.Error != nil {
		at.Invalid(expression.GetExpression(), result.Error.Detail)
	}
}
