package networking

import (
	"path"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	netutils "k8s.io/utils/net"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/internal/api/kinds/check"
)

const classAnnotation = "kubernetes.io/ingress.class"

func validateIngress(at check.At, ing *networkingv1.Ingress) {
	at, spec := at.Child("spec"), &ing.Spec
	if spec.DefaultBackend != nil {
		validateBackend(at.Child("defaultBackend"), spec.DefaultBackend)
	} else if len(spec.Rules) == 0 {
		at.Invalid(spec.Rules, "either `defaultBackend` or `rules` must be specified")
	}
	for i, rule := range spec.Rules {
		at := at.Child("rules").Index(i)
		if netutils.ParseIPSloppy(rule.Host) != nil {
			at.Child("host").Invalid(rule.Host, "must be a DNS name, not an IP address")
		}
		at.Child("host").May(rule.Host, hostPattern)
		if rule.HTTP != nil && at.Child("http", "paths").NotEmpty(len(rule.HTTP.Paths), "") {
			for j, p := range rule.HTTP.Paths {
				validatePath(at.Child("http", "paths").Index(j), p)
			}
		}
	}
	for i, secure := range spec.TLS {
		at.Child("tls").Index(i).Child("hosts").Each(secure.Hosts, hostPattern)
		at.Child("tls").Index(i).Child("secretName").May(secure.SecretName, check.Subdomain)
	}
	at.Child("ingressClassName").IfSet(spec.IngressClassName, check.Subdomain)
}

func hostPattern(host string) []string {
	if strings.Contains(host, "*") {
		return validation.IsWildcardDNS1123Subdomain(host)
	}
	return check.Subdomain(host)
}

func validatePath(at check.At, p networkingv1.HTTPIngressPath) {
	switch {
	case p.PathType == nil:
		at.Child("pathType").Required("pathType must be specified")
		return
	case !check.OneOf(at.Child("pathType"), *p.PathType, networkingv1.PathTypeExact, networkingv1.PathTypeImplementationSpecific, networkingv1.PathTypePrefix):
	case *p.PathType == networkingv1.PathTypeImplementationSpecific:
		at.Child("path").May(p.Path, absolutePath)
	default:
		at.Child("path").Is(p.Path, plainPath)
	}
	validateBackend(at.Child("backend"), &p.Backend)
}

func absolutePath(p string) []string {
	return check.Complaints(check.If(!path.IsAbs(p), "must be an absolute path"))
}

func plainPath(p string) []string {
	problems := absolutePath(p)
	for _, part := range []string{"//", "/./", "/../", "%2f", "%2F"} {
		problems = append(problems, check.If(strings.Contains(p, part), "must not contain '"+part+"'"))
	}
	for _, end := range []string{"/..", "/."} {
		problems = append(problems, check.If(strings.HasSuffix(p, end), "cannot end with '"+end+"'"))
	}
	return check.Complaints(problems...)
}

func validateBackend(at check.At, b *networkingv1.IngressBackend) {
	switch {
	case b.Resource != nil && b.Service != nil:
		at.Invalid("", "cannot set both resource and service backends")
	case b.Resource != nil:
		validateTypedReference(at.Child("resource"), b.Resource.APIGroup, b.Resource.Kind, b.Resource.Name)
	case b.Service != nil:
		at.Child("service", "name").Needs(b.Service.Name, validation.IsDNS1035Label)
		switch port := b.Service.Port; {
		case port.Name != "" && port.Number != 0:
			at.Invalid("", "cannot set both port name & port number")
		case port.Name != "":
			at.Child("service", "port", "name").Is(port.Name, validation.IsValidPortName)
		case port.Number != 0:
			at.Child("service", "port", "number").Port(port.Number)
		default:
			at.Required("port name or number is required")
		}
	default:
		at.Invalid("", "resource or service backend is required")
	}
}

func validateNewIngress(at check.At, ing *networkingv1.Ingress) {
	if class, ok := ing.Annotations[classAnnotation]; ok && class != ptr.Deref(ing.Spec.IngressClassName, class) {
		at.Child("annotations", classAnnotation).Invalid(class, "must match `ingressClassName` when both are specified")
	}
}

func validateIngressStatus(at check.At, ing, _ *networkingv1.Ingress) {
	for i, ingress := range ing.Status.LoadBalancer.Ingress {
		at.Child("status", "loadBalancer", "ingress").Index(i).Ingress(ingress.IP, ingress.Hostname)
	}
}

func ingressWarnings(ing *networkingv1.Ingress) []string {
	return check.Complaints(check.If(metav1.HasAnnotation(ing.ObjectMeta, classAnnotation) && ing.Spec.IngressClassName == nil,
		`annotation "`+classAnnotation+`" is deprecated, please use 'spec.ingressClassName' instead`))
}
