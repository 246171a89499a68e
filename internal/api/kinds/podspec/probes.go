package podspec

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/coracle/coracle/internal/api/kinds/check"
)

func (p podRules) validateProbesAndHooks(at check.At, c *corev1.Container) {
	if l := c.Lifecycle; l != nil {
		p.validateHook(at.Child("lifecycle", "postStart"), l.PostStart)
		p.validateHook(at.Child("lifecycle", "preStop"), l.PreStop)
	}
	validateKillingProbe(at.Child("livenessProbe"), c.LivenessProbe)
	if probe := c.ReadinessProbe; probe != nil {
		validateProbe(at.Child("readinessProbe"), probe)
		if grace := probe.TerminationGracePeriodSeconds; grace != nil {
			at.Child("readinessProbe", "terminationGracePeriodSeconds").Invalid(grace, "must not be set for readinessProbes")
		}
	}
	validateKillingProbe(at.Child("startupProbe"), c.StartupProbe)
}

// validateKillingProbe checks a probe whose failure ends the container. It may be nil.
func validateKillingProbe(at check.At, probe *corev1.Probe) {
	if probe == nil {
		return
	}
	validateProbe(at, probe)
	if probe.SuccessThreshold != 1 {
		at.Child("successThreshold").Invalid(probe.SuccessThreshold, "must be 1")
	}
}

func validateProbe(at check.At, probe *corev1.Probe) {
	switch at, name := soleHandler(at, &probe.ProbeHandler); name {
	case "grpc":
		at.Child("port").Port(probe.GRPC.Port)
	default:
		validateAction(at, name, probe.Exec, probe.HTTPGet, probe.TCPSocket)
	}
	at.Counts(map[string]int32{
		"initialDelaySeconds": probe.InitialDelaySeconds, "timeoutSeconds": probe.TimeoutSeconds, "periodSeconds": probe.PeriodSeconds,
		"successThreshold": probe.SuccessThreshold, "failureThreshold": probe.FailureThreshold,
	})
	check.AtLeast(at.Child("terminationGracePeriodSeconds"), probe.TerminationGracePeriodSeconds, 1, "must be greater than 0")
}

func (p podRules) validateHook(at check.At, hook *corev1.LifecycleHandler) {
	if hook == nil {
		return
	}
	at, name := soleHandler(at, hook)
	validateAction(at, name, hook.Exec, hook.HTTPGet, hook.TCPSocket)
	if grace := *p.spec.TerminationGracePeriodSeconds; name == "sleep" && (hook.Sleep.Seconds < 0 || hook.Sleep.Seconds > grace) {
		at.Invalidf(hook.Sleep.Seconds, "must be non-negative and less than terminationGracePeriodSeconds (%d)", grace)
	}
}

// soleHandler returns the place and name of the first handler that is set, and refuses any other.
func soleHandler(at check.At, handlers any) (check.At, string) {
	set := check.SetFields(handlers)
	if !at.NotEmpty(len(set), "must specify a handler type") {
		return at, ""
	}
	for _, extra := range set[1:] {
		at.Child(extra).Forbidden("may not specify more than 1 handler type")
	}
	return at.Child(set[0]), set[0]
}

func validateAction(at check.At, name string, exec *corev1.ExecAction, get *corev1.HTTPGetAction, tcp *corev1.TCPSocketAction) {
	switch name {
	case "exec":
		at.Child("command").NotEmpty(len(exec.Command), "")
	case "tcpSocket":
		at.Child("port").PortOrName(tcp.Port)
	case "httpGet":
		at.Child("port").PortOrName(get.Port)
		check.OneOf(at.Child("scheme"), get.Scheme, corev1.URISchemeHTTP, corev1.URISchemeHTTPS)
		for _, header := range get.HTTPHeaders {
			at.Child("httpHeaders").Is(header.Name, validation.IsHTTPHeaderName)
		}
	}
}
