package podspec

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apilabels "k8s.io/apimachinery/pkg/labels"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/utils/ptr"
)

const apiService = "kubernetes"

// LinkedServices lists the Services that a pod gets variables for: the API's, and
// unless it opts out, those of its namespace.
func LinkedServices(pod *v1.Pod, lister listers.ServiceLister) (services []*v1.Service) {
	// A lister's only error is that an object is not there.
	if ptr.Deref(pod.Spec.EnableServiceLinks, true) {
		services, _ = lister.Services(pod.Namespace).List(apilabels.Everything())
	}
	services = slices.DeleteFunc(services, func(s *v1.Service) bool { return !hasAddress(s) })
	api, err := lister.Services(metav1.NamespaceDefault).Get(apiService)
	if err == nil && hasAddress(api) && !slices.ContainsFunc(services, func(s *v1.Service) bool { return s.Name == apiService }) {
		services = append(services, api)
	}
	slices.SortFunc(services, func(a, b *v1.Service) int { return cmp.Compare(a.Name, b.Name) })
	return services
}

func hasAddress(service *v1.Service) bool {
	return service.Spec.ClusterIP != "" && service.Spec.ClusterIP != v1.ClusterIPNone && len(service.Spec.Ports) > 0
}

func variableName(name string) string { return strings.ToUpper(strings.ReplaceAll(name, "-", "_")) }

// addServices defines Kubernetes' own variables for each Service, and those of Docker's links.
func (e *Env) addServices(services []*v1.Service) {
	for _, service := range services {
		prefix, ip := variableName(service.Name), service.Spec.ClusterIP
		e.set(prefix+"_SERVICE_HOST", ip)
		for i, port := range service.Spec.Ports {
			number, protocol := strconv.Itoa(int(port.Port)), string(cmp.Or(port.Protocol, v1.ProtocolTCP))
			link := strings.ToLower(protocol) + "://" + net.JoinHostPort(ip, number)
			if i == 0 {
				e.set(prefix+"_SERVICE_PORT", number)
				e.set(prefix+"_PORT", link)
			}
			if port.Name != "" {
				e.set(prefix+"_SERVICE_PORT_"+variableName(port.Name), number)
			}
			name := fmt.Sprintf("%s_PORT_%s_%s", prefix, number, protocol)
			e.set(name, link)
			e.set(name+"_PROTO", strings.ToLower(protocol))
			e.set(name+"_PORT", number)
			e.set(name+"_ADDR", ip)
		}
	}
}
