package admissionregistration

import (
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	plugincel "k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/apiserver/pkg/admission/plugin/policy/validating"
	apiservercel "k8s.io/apiserver/pkg/cel"
	"k8s.io/apiserver/pkg/cel/environment"
	"k8s.io/client-go/util/jsonpath"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/api/kinds/check"
)

func validatePolicy(at check.At, p *admissionv1.ValidatingAdmissionPolicy) {
	at, spec := at.Child("spec"), &p.Spec
	check.OptionalOneOf(at.Child("failurePolicy"), spec.FailurePolicy, admissionv1.Fail, admissionv1.Ignore)
	if spec.ParamKind != nil {
		validateParamKind(at.Child("paramKind"), spec.ParamKind)
	}
	if spec.MatchConstraints == nil {
		at.Child("matchConstraints").Required("")
	} else {
		validateMatch(at.Child("matchConstraints"), spec.MatchConstraints)
		at.Child("matchConstraints", "resourceRules").NotEmpty(len(spec.MatchConstraints.ResourceRules), "")
	}
	validateMatchConditions(at.Child("matchConditions"), spec.MatchConditions, spec.ParamKind != nil)
	declared := plugincel.OptionalVariableDeclarations{HasParams: spec.ParamKind != nil, HasAuthorizer: true}
	compiler := declareVariables(at.Child("variables"), spec.Variables, declared)
	if len(spec.Validations)+len(spec.AuditAnnotations) == 0 {
		const detail = "validations or auditAnnotations must contain at least one item"
		at.Child("validations").Required(detail)
		at.Child("auditAnnotations").Required(detail)
	}
	for i, v := range spec.Validations {
		validateValidation(at.Child("validations").Index(i), v, compiler, declared)
	}
	validateAuditAnnotations(at.Child("auditAnnotations"), p, compiler, declared)
}

func validateParamKind(at check.At, k *admissionv1.ParamKind) {
	if at := at.Child("apiVersion"); at.Present(k.APIVersion) {
		if version, err := schema.ParseGroupVersion(k.APIVersion); err != nil {
			at.Invalid(k.APIVersion, err.Error())
		} else {
			at.May(version.Group, check.Subdomain)
			at.Is(version.Version, validation.IsDNS1035Label)
		}
	}
	if at := at.Child("kind"); at.Present(k.Kind) {
		for _, problem := range validation.IsDNS1035Label(strings.ToLower(k.Kind)) {
			at.Invalid(k.Kind, "may have mixed case, but should otherwise match: "+problem)
		}
	}
}

// declareVariables checks a policy's variables, and returns a compiler that knows them.
func declareVariables(at check.At, variables []admissionv1.Variable, declared plugincel.OptionalVariableDeclarations) plugincel.Compiler {
	if len(variables) == 0 {
		return plainCompiler()
	}
	compiler, err := plugincel.NewCompositedCompiler(celEnvironment())
	if err != nil {
		at.Add(field.ErrorList{field.InternalError(at.Path, err)})
		return plainCompiler()
	}
	for i, v := range variables {
		name, expression := at.Index(i).Child("name"), at.Index(i).Child("expression")
		if name.NotEmpty(len(strings.TrimSpace(v.Name)), "name is not specified") && !isIdentifier(v.Name) {
			name.Invalid(v.Name, "must be a valid CEL identifier")
		}
		if expression.NotEmpty(len(strings.TrimSpace(v.Expression)), "expression is not specified") {
			variable := &validating.Variable{Name: v.Name, Expression: v.Expression}
			reportCompilation(expression, variable, compiler.CompileAndStoreVariable(variable, declared, environment.NewExpressions))
		}
	}
	return compiler
}

// isIdentifier relies on Escape changing only CEL's reserved words, once the double underscores that it also changes are gone.
func isIdentifier(name string) bool {
	name = strings.ReplaceAll(name, "_", "x")
	escaped, _ := apiservercel.Escape(name)
	return len(content.IsCIdentifier(name)) == 0 && escaped == name
}

func validateValidation(at check.At, v admissionv1.Validation, compiler plugincel.Compiler, declared plugincel.OptionalVariableDeclarations) {
	if at.Child("expression").NotEmpty(len(strings.TrimSpace(v.Expression)), "expression is not specified") {
		compile(at.Child("expression"), compiler, &validating.ValidationCondition{Expression: v.Expression}, declared)
	}
	if strings.TrimSpace(v.MessageExpression) != "" {
		declared.HasAuthorizer = false
		compile(at.Child("messageExpression"), compiler, &validating.MessageExpressionCondition{MessageExpression: v.MessageExpression}, declared)
	} else if v.MessageExpression != "" {
		at.Child("messageExpression").Invalid(v.MessageExpression, "must be non-empty if specified")
	}
	if message := strings.TrimSpace(v.Message); v.Message != "" && message == "" {
		at.Child("message").Invalid(v.Message, "message must be non-empty if specified")
	} else if strings.ContainsAny(message, "\r\n") {
		at.Child("message").Invalid(v.Message, "message must not contain line breaks")
	}
	check.OptionalOneOf(at.Child("reason"), v.Reason, metav1.StatusReasonForbidden, metav1.StatusReasonInvalid, metav1.StatusReasonRequestEntityTooLarge)
}

func validateAuditAnnotations(at check.At, p *admissionv1.ValidatingAdmissionPolicy, compiler plugincel.Compiler, declared plugincel.OptionalVariableDeclarations) {
	if len(p.Spec.AuditAnnotations) > 20 {
		at.Invalid(p.Spec.AuditAnnotations, "must not have more than 20 auditAnnotations")
	}
	keys := check.Seen[string]{}
	for i, a := range p.Spec.AuditAnnotations {
		key, value := at.Index(i).Child("key"), at.Index(i).Child("valueExpression")
		key.Is(p.Name+"/"+a.Key, check.Qualified)
		keys.Unique(key, a.Key)
		switch expression := strings.TrimSpace(a.ValueExpression); {
		case expression == "":
			value.Required("valueExpression is not specified")
		case len(expression) > 5<<10:
			value.Required("must not exceed 5120 bytes in length")
		default:
			compile(value, compiler, &validating.AuditAnnotationCondition{ValueExpression: expression}, declared)
		}
	}
}

func validatePolicyStatus(at check.At, p, _ *admissionv1.ValidatingAdmissionPolicy) {
	at.Child("status", "conditions").Conditions(p.Status.Conditions)
	for i, w := range ptr.Deref(p.Status.TypeChecking, admissionv1.TypeChecking{}).ExpressionWarnings {
		at := at.Child("status", "typeChecking", "expressionWarnings").Index(i)
		at.RequireSet(&w, "warning", "fieldRef")
		if err := jsonpath.New("spec").Parse("{" + w.FieldRef + "}"); err != nil {
			at.Child("fieldRef").Invalidf(w.FieldRef, "invalid JSONPath: %v", err)
		}
	}
}

func validateBinding(at check.At, b *admissionv1.ValidatingAdmissionPolicyBinding) {
	at, spec := at.Child("spec"), &b.Spec
	at.Child("policyName").Needs(spec.PolicyName, check.Subdomain)
	if spec.ParamRef != nil {
		validateParamRef(at.Child("paramRef"), spec.ParamRef)
	}
	validateMatch(at.Child("matchResources"), spec.MatchResources)
	at, actions := at.Child("validationActions"), check.Seen[admissionv1.ValidationAction]{}
	at.NotEmpty(len(spec.ValidationActions), "at least one validation action is required")
	for i, action := range spec.ValidationActions {
		check.OneOf(at.Index(i), action, admissionv1.Audit, admissionv1.Deny, admissionv1.Warn)
		actions.Unique(at.Index(i), action)
	}
	if actions[admissionv1.Deny] && actions[admissionv1.Warn] {
		at.Invalid(spec.ValidationActions, "must not contain both Deny and Warn "+
			"(repeating the same validation failure information in the API response and headers serves no purpose)")
	}
}

func validateParamRef(at check.At, ref *admissionv1.ParamRef) {
	at.Child("name").May(ref.Name, check.PathSegment)
	at.Child("selector").Selector(ref.Selector)
	switch check.Count(ref.Name != "", ref.Selector != nil) {
	case 0:
		at.Required("one of name or selector must be specified")
	case 2:
		at.ForbidSet(ref, "name and selector are mutually exclusive", "name", "selector")
	}
	check.NeedsOneOf(at.Child("parameterNotFoundAction"), ptr.Deref(ref.ParameterNotFoundAction, ""), admissionv1.DenyAction, admissionv1.AllowAction)
}
