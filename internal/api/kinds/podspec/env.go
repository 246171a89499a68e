package podspec

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/coracle/coracle/internal/api/kinds/check"
)

func validateEnv(at check.At, c *corev1.Container) {
	for i, env := range c.Env {
		at := at.Child("env").Index(i)
		at.Child("name").Needs(env.Name, validation.IsRelaxedEnvVarName)
		if env.ValueFrom != nil {
			validateValueFrom(at.Child("valueFrom"), env)
		}
	}
	for i, from := range c.EnvFrom {
		list := at.Child("envFrom")
		list.Index(i).Child("prefix").May(from.Prefix, validation.IsRelaxedEnvVarName)
		if from.ConfigMapRef != nil {
			list.Index(i).Child("configMapRef", "name").Needs(from.ConfigMapRef.Name, namePrefix)
		}
		if from.SecretRef != nil {
			list.Index(i).Child("secretRef", "name").Needs(from.SecretRef.Name, namePrefix)
		}
		switch check.Count(from.ConfigMapRef != nil, from.SecretRef != nil) {
		case 0:
			list.Invalid("", "must specify one of: `configMapRef` or `secretRef`")
		case 2:
			list.Invalid("", onlyOneField)
		}
	}
}

const onlyOneField = "may not have more than one field specified at a time"

// namePrefix is a subdomain that may end in a dash.
func namePrefix(s string) []string { return apivalidation.NameIsDNSSubdomain(s, true) }

func validateValueFrom(at check.At, env corev1.EnvVar) {
	from := env.ValueFrom
	if from.FieldRef != nil {
		validateFieldRef(at.Child("fieldRef"), from.FieldRef, "metadata.name", "metadata.namespace", "metadata.uid", "spec.nodeName",
			"spec.serviceAccountName", "status.hostIP", "status.hostIPs", "status.podIP", "status.podIPs")
	}
	if from.ResourceFieldRef != nil {
		validateResourceFieldRef(at.Child("resourceFieldRef"), from.ResourceFieldRef, false)
	}
	if ref := from.ConfigMapKeyRef; ref != nil {
		validateKeyRef(at.Child("configMapKeyRef"), ref.Name, ref.Key)
	}
	if ref := from.SecretKeyRef; ref != nil {
		validateKeyRef(at.Child("secretKeyRef"), ref.Name, ref.Key)
	}
	switch sources := len(check.SetFields(from)); {
	case sources == 0:
		at.Invalid("", "must specify one of: `fieldRef`, `resourceFieldRef`, `configMapKeyRef` or `secretKeyRef`")
	case env.Value != "":
		at.Invalid("", "may not be specified when `value` is not empty")
	case sources > 1:
		at.Invalid("", onlyOneField)
	}
}

func validateKeyRef(at check.At, name, key string) {
	at.Child("name").Is(name, check.Subdomain)
	at.Child("key").Needs(key, validation.IsConfigMapKey)
}

func validateFieldRef(at check.At, ref *corev1.ObjectFieldSelector, supported ...string) {
	where := at.Child("fieldPath")
	if !where.Present(ref.FieldPath) {
		return
	}
	unknown := func(why string) { where.Invalid(ref.FieldPath, "error converting fieldPath: "+why) }
	name, key, keyed := strings.Cut(strings.TrimSuffix(ref.FieldPath, "']"), "['")
	keyed = keyed && name != "" && strings.HasSuffix(ref.FieldPath, "']")
	switch {
	case ref.APIVersion != "v1":
		unknown("unsupported pod version: " + ref.APIVersion)
	case keyed && name == "metadata.annotations":
		at.Problems(key, check.Qualified(strings.ToLower(key)))
	case keyed && name == "metadata.labels":
		at.Is(key, check.Qualified)
	case keyed:
		unknown("field label does not support subscript: " + ref.FieldPath)
	case ref.FieldPath == "spec.host": // the oldest name of spec.nodeName
		check.OneOf(where, "spec.nodeName", supported...)
	case isPodField(ref.FieldPath):
		check.OneOf(where, ref.FieldPath, supported...)
	default:
		unknown("field label not supported: " + ref.FieldPath)
	}
}

func isPodField(name string) bool {
	return slices.Contains([]string{
		"metadata.annotations", "metadata.labels", "metadata.name", "metadata.namespace", "metadata.uid",
		"spec.nodeName", "spec.restartPolicy", "spec.schedulerName", "spec.serviceAccountName",
		"status.hostIP", "status.hostIPs", "status.phase", "status.podIP", "status.podIPs",
	}, name)
}

func validateResourceFieldRef(at check.At, ref *corev1.ResourceFieldSelector, inVolume bool) {
	side, name, _ := strings.Cut(ref.Resource, ".")
	sided := side == "limits" || side == "requests"
	hugePages := sided && IsHugePages(corev1.ResourceName(name))
	if inVolume && ref.ContainerName == "" {
		at.Child("containerName").Required("")
	} else if !hugePages {
		check.NeedsOneOf(at.Child("resource"), ref.Resource,
			"limits.cpu", "limits.ephemeral-storage", "limits.memory", "requests.cpu", "requests.ephemeral-storage", "requests.memory")
	}
	if ref.Divisor.IsZero() || !sided {
		return
	}
	divisors := []string{"1", "1k", "1M", "1G", "1T", "1P", "1E", "1Ki", "1Mi", "1Gi", "1Ti", "1Pi", "1Ei"}
	allowed := strings.Join(divisors, ", ")
	switch {
	case name == "cpu":
		divisors, allowed = []string{"1m", "1"}, "1m and 1"
	case name == "ephemeral-storage":
		name = "local ephemeral storage"
	case hugePages:
		name = "hugepages"
	case name != "memory":
		return
	}
	if !slices.Contains(divisors, ref.Divisor.String()) {
		at.Child("divisor").Invalidf(ref.Resource, "only divisor's values %s are supported with the %s resource", allowed, name)
	}
}
