package check

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	netutils "k8s.io/utils/net"
)

// Format returns what is wrong with a string.
type Format func(string) []string

// If is a complaint when the condition holds, and otherwise empty.
func If(condition bool, complaint string) string {
	if condition {
		return complaint
	}
	return ""
}

// Complaints returns those that are not empty.
func Complaints(all ...string) []string {
	return slices.DeleteFunc(all, func(complaint string) bool { return complaint == "" })
}

// Pattern matches a regular expression, which is compiled when it is first needed.
func Pattern(expression string) func(string) bool {
	compiled := sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
	return func(s string) bool { return compiled().MatchString(s) }
}

// Label is the format of an RFC 1123 label.
func Label(s string) []string { return validation.IsDNS1123Label(s) }

// Subdomain is the format of an RFC 1123 subdomain, and of most names.
func Subdomain(s string) []string { return validation.IsDNS1123Subdomain(s) }

// Qualified is the format of a label's key.
func Qualified(s string) []string { return content.IsLabelKey(s) }

// LabelValue is the format of a label's value.
func LabelValue(s string) []string { return content.IsLabelValue(s) }

// PathSegment is the format of any name that fits in a URL.
func PathSegment(s string) []string { return content.IsPathSegmentName(s) }

// PathSegmentName is PathSegment as a rule for metadata.name.
func PathSegmentName(name string, prefix bool) []string {
	if prefix {
		return content.IsPathSegmentPrefix(name)
	}
	return PathSegment(name)
}

// Labels checks the keys and values of labels.
func (a At) Labels(labels map[string]string) { a.Add(metavalidation.ValidateLabels(labels, a.Path)) }

// Annotations checks the keys and the size of annotations.
func (a At) Annotations(annotations map[string]string) {
	a.Add(apivalidation.ValidateAnnotations(annotations, a.Path))
}

// Selector checks a label selector, which may be nil.
func (a At) Selector(selector *metav1.LabelSelector) {
	a.Add(metavalidation.ValidateLabelSelector(selector, metavalidation.LabelSelectorValidationOptions{}, a.Path))
}

// Conditions checks a list of standard conditions.
func (a At) Conditions(conditions []metav1.Condition) {
	a.Add(metavalidation.ValidateConditions(conditions, a.Path))
}

// IP checks an address in one of the older fields, which tolerate leading zeros.
func (a At) IP(ip string) bool {
	errs := validation.IsValidIPForLegacyField(a.Path, ip, false, nil)
	a.Add(errs)
	return len(errs) == 0
}

// CIDR is IP for a range of addresses.
func (a At) CIDR(cidr string) bool {
	errs := validation.IsValidCIDRForLegacyField(a.Path, cidr, false, nil)
	a.Add(errs)
	return len(errs) == 0
}

// EndpointIP checks an address that a Service's traffic may be sent to.
func (a At) EndpointIP(address string) {
	if !a.IP(address) {
		return
	}
	ip := netutils.ParseIPSloppy(address)
	a.Problems(address, Complaints(
		If(ip.IsUnspecified(), "may not be unspecified ("+address+")"),
		If(ip.IsLoopback(), "may not be in the loopback range (127.0.0.0/8, ::1/128)"),
		If(ip.IsLinkLocalUnicast(), "may not be in the link-local range (169.254.0.0/16, fe80::/10)"),
		If(ip.IsLinkLocalMulticast(), "may not be in the link-local multicast range (224.0.0.0/24, ff02::/10)")))
}

// Ingress checks one of a load balancer's addresses.
func (a At) Ingress(ip, hostname string) {
	if ip != "" {
		a.Child("ip").IP(ip)
	}
	a.Child("hostname").May(hostname, Subdomain)
	if netutils.ParseIPSloppy(hostname) != nil {
		a.Child("hostname").Invalid(hostname, "must be a DNS name, not an IP address")
	}
}

// QualifiedFinalizer requires a domain on each finalizer that is not Kubernetes' own.
func (a At) QualifiedFinalizer(name string) {
	standard := []string{"kubernetes", metav1.FinalizerOrphanDependents, metav1.FinalizerDeleteDependents}
	if !strings.Contains(name, "/") && !slices.Contains(standard, name) {
		a.Invalid(name, "name is neither a standard finalizer name nor is it fully qualified")
	}
}

// PortOrName checks a port that is given by number or by name.
func (a At) PortOrName(port intstr.IntOrString) {
	if port.Type == intstr.Int {
		a.Port(port.IntVal)
	} else {
		a.Is(port.StrVal, validation.IsValidPortName)
	}
}

// CountOrPercent checks a value that is a count or a percentage.
func (a At) CountOrPercent(v intstr.IntOrString) {
	if v.Type == intstr.Int {
		NonNegative(a, &v.IntVal)
	} else {
		a.Problems(v, validation.IsValidPercent(v.StrVal))
	}
}

// CountOrShare is CountOrPercent that stops at 100%.
func (a At) CountOrShare(v intstr.IntOrString) {
	a.CountOrPercent(v)
	if v.Type == intstr.String && Magnitude(v) > 100 && len(validation.IsValidPercent(v.StrVal)) == 0 {
		a.Invalid(v, "must not be greater than 100%")
	}
}

// Magnitude is the number in a count or a percentage, or zero if there is none.
func Magnitude(v intstr.IntOrString) int {
	if v.Type == intstr.String && len(validation.IsValidPercent(v.StrVal)) == 0 {
		v.StrVal = strings.TrimSuffix(v.StrVal, "%")
	}
	return v.IntValue()
}

// TokenLifetime checks the seconds for which a service account token is asked. A nil one passes.
func (a At) TokenLifetime(seconds *int64) {
	AtLeast(a, seconds, 600, "may not specify a duration less than 10 minutes")
	if seconds != nil && *seconds > 1<<32 {
		a.Invalid(*seconds, "may not specify a duration larger than 2^32 seconds")
	}
}
