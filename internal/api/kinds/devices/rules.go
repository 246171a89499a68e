package devices

import (
	"context"
	"encoding/json"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/operation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/cel/environment"
	dracel "k8s.io/dynamic-resource-allocation/cel"

	"github.com/coracle/coracle/internal/api/kinds/check"
	"github.com/coracle/coracle/internal/api/kinds/podspec"
)

// This group alone ships part of its validation in k8s.io/api. The rules in
// this package are the rest.

// generated runs one of the library's validation functions.
func generated[V any](at check.At, rules func(context.Context, operation.Operation, *field.Path, *V, *V) field.ErrorList, value *V) {
	at.Add(rules(context.Background(), operation.Operation{Type: operation.Create}, at.Path, value, nil))
}

func validateClass(at check.At, c *resourcev1.DeviceClass) {
	at = at.Child("spec")
	generated(at, resourcev1.Validate_DeviceClassSpec, &c.Spec)
	validateSelectors(at, c.Spec.Selectors)
	for i, config := range c.Spec.Config {
		validateConfiguration(at.Child("config").Index(i), config.DeviceConfiguration)
	}
}

func validateSelectors(at check.At, selectors []resourcev1.DeviceSelector) {
	for i, selector := range selectors {
		if at := at.Child("selectors").Index(i).Child("cel"); selector.CEL == nil {
			at.Required("")
		} else {
			validateExpression(at.Child("expression"), selector.CEL.Expression)
		}
	}
}

func validateExpression(at check.At, expression string) {
	if !at.MaxBytes(len(expression), resourcev1.CELSelectorExpressionMaxLength) {
		return
	}
	result := dracel.GetCompiler(dracel.Features{}).CompileCELExpression(expression, dracel.Options{EnvType: new(environment.NewExpressions)})
	if result.Error != nil {
		at.Invalid(expression, result.Error.Detail)
	} else if result.MaxCost > resourcev1.CELSelectorExpressionMaxCost {
		at.Forbidden("too complex, exceeds cost limit")
	}
}

func validateConfiguration(at check.At, c resourcev1.DeviceConfiguration) {
	if c.Opaque == nil {
		at.Child("opaque").Required("")
	} else if at := at.Child("opaque", "parameters"); at.NotEmpty(len(c.Opaque.Parameters.Raw), "") {
		validateJSONObject(at, c.Opaque.Parameters.Raw)
	}
}

func validateJSONObject(at check.At, raw []byte) {
	if at.MaxBytes(len(raw), resourcev1.OpaqueParametersMaxLength) && json.Unmarshal(raw, &map[string]any{}) != nil {
		at.Invalid("<value omitted>", "parameters must be a valid JSON object")
	}
}

// validateNodeSelector checks a selector that may be nil.
func validateNodeSelector(at check.At, selector *corev1.NodeSelector) {
	if selector != nil {
		podspec.ValidateNodeSelector(at.Child("nodeSelector"), selector)
	}
}

func validatePoolName(at check.At, name string) {
	if at.Present(name) {
		at.MaxBytes(len(name), resourcev1.PoolNameMaxLength)
		for part := range strings.SplitSeq(name, "/") {
			at.Is(part, check.Subdomain)
		}
	}
}
