//nolint:staticcheck // Endpoints are deprecated, and this file is what keeps them working.
package endpoints

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/endpointslice"
	sliceutil "k8s.io/endpointslice/util"
	"k8s.io/utils/ptr"
)

// maxAddresses is the most that an Endpoints object holds, and that is mirrored from one subset.
const maxAddresses = 1000

// subsets lists a Service's pods in the form of Endpoints: ports that the same
// pods serve share a subset. Past maxAddresses it drops unready addresses first.
func subsets(service *corev1.Service, pods []*corev1.Pod) (all []corev1.EndpointSubset, truncated bool) {
	pods = slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool {
		return !sliceutil.ShouldPodBeInEndpoints(pod, service.Spec.PublishNotReadyAddresses)
	})
	slices.SortFunc(pods, func(a, b *corev1.Pod) int {
		return cmp.Or(cmp.Compare(a.Status.PodIP, b.Status.PodIP), cmp.Compare(a.UID, b.UID))
	})
	if len(service.Spec.Ports) == 0 && service.Spec.ClusterIP == corev1.ClusterIPNone && len(pods) > 0 {
		return truncate([]corev1.EndpointSubset{subset(service, pods)})
	}
	position := map[string]int{} // by the pods' UIDs
	for _, s := range servedPorts(service, pods) {
		var uids strings.Builder
		for _, pod := range s.pods {
			uids.WriteString(string(pod.UID) + " ")
		}
		i, ok := position[uids.String()]
		if !ok {
			i, position[uids.String()] = len(all), len(all)
			all = append(all, subset(service, s.pods))
		}
		all[i].Ports = append(all[i].Ports, s.port)
	}
	return truncate(all)
}

type served struct {
	port corev1.EndpointPort
	pods []*corev1.Pod
}

// servedPorts has an entry for each number that a Service's port has on some pod.
func servedPorts(service *corev1.Service, pods []*corev1.Pod) []served {
	var all []served
	for _, port := range service.Spec.Ports {
		byNumber := map[int][]*corev1.Pod{}
		for _, pod := range pods {
			if number, err := endpointslice.FindPort(pod, &port); err == nil { // else the pod has no port of that name
				byNumber[number] = append(byNumber[number], pod)
			}
		}
		for number, pods := range byNumber {
			all = append(all, served{corev1.EndpointPort{Name: port.Name, Port: int32(number), Protocol: port.Protocol, AppProtocol: port.AppProtocol}, pods})
		}
	}
	slices.SortFunc(all, func(a, b served) int {
		return cmp.Or(cmp.Compare(a.port.Name, b.port.Name), cmp.Compare(a.port.Port, b.port.Port))
	})
	return all
}

func subset(service *corev1.Service, pods []*corev1.Pod) corev1.EndpointSubset {
	var s corev1.EndpointSubset
	for _, pod := range pods {
		address := corev1.EndpointAddress{
			IP:        pod.Status.PodIP,
			NodeName:  ptr.To(pod.Spec.NodeName),
			TargetRef: &corev1.ObjectReference{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		}
		if pod.Spec.NodeName == "" {
			address.NodeName = nil
		}
		if sliceutil.ShouldSetHostname(pod, service) {
			address.Hostname = pod.Spec.Hostname
		}
		if service.Spec.PublishNotReadyAddresses || sliceutil.IsPodReady(pod) {
			s.Addresses = append(s.Addresses, address)
		} else {
			s.NotReadyAddresses = append(s.NotReadyAddresses, address)
		}
	}
	return s
}

// truncate shares the room among the subsets by their sizes.
func truncate(all []corev1.EndpointSubset) (_ []corev1.EndpointSubset, truncated bool) {
	var ready, unready []*[]corev1.EndpointAddress
	for i := range all {
		ready, unready = append(ready, &all[i].Addresses), append(unready, &all[i].NotReadyAddresses)
	}
	room := maxAddresses
	for _, lists := range [][]*[]corev1.EndpointAddress{ready, unready} {
		waiting := 0
		for _, list := range lists {
			waiting += len(*list)
		}
		truncated = truncated || waiting > room
		for _, list := range lists {
			size := len(*list)
			if waiting > room {
				*list = (*list)[:size*room/waiting]
			}
			room, waiting = room-len(*list), waiting-size
		}
	}
	return slices.DeleteFunc(all, func(s corev1.EndpointSubset) bool { return len(s.Addresses)+len(s.NotReadyAddresses) == 0 }), truncated
}
