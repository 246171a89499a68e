package placement

import (
	"cmp"
	"maps"
	"math"
	"net"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/coracle/coracle/internal/podrefs"
)

// amounts are quantities of resources: CPU in thousandths, the rest in whole units.
type amounts struct {
	cpu, memory, storage int64
	// extended includes huge pages.
	extended map[corev1.ResourceName]int64
}

// maxAmount caps a quantity, so that sums and percentages of them cannot overflow.
const maxAmount = 1 << 53

func scaled(q resource.Quantity, scale resource.Scale) int64 {
	if q.AsApproximateFloat64()/math.Pow10(int(scale)) > maxAmount {
		return maxAmount
	}
	return q.ScaledValue(scale)
}

func amountsOf(list corev1.ResourceList) (a amounts) {
	for name, quantity := range list {
		switch name {
		case corev1.ResourceCPU:
			a.cpu = scaled(quantity, resource.Milli)
		case corev1.ResourceMemory:
			a.memory = scaled(quantity, 0)
		case corev1.ResourceEphemeralStorage:
			a.storage = scaled(quantity, 0)
		case corev1.ResourcePods:
		default:
			a.addExtended(name, scaled(quantity, 0))
		}
	}
	return a
}

func (a *amounts) addExtended(name corev1.ResourceName, amount int64) {
	if a.extended == nil {
		a.extended = map[corev1.ResourceName]int64{}
	}
	a.extended[name] += amount
}

func (a *amounts) equal(b amounts) bool {
	return a.cpu == b.cpu && a.memory == b.memory && a.storage == b.storage && maps.Equal(a.extended, b.extended)
}

// requestsOf allows for init containers, sidecars, overhead and a resize that is under way.
func requestsOf(pod *corev1.Pod) amounts {
	requests, plain := plainRequests(pod)
	if !plain {
		requests = resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{UseStatusResources: true})
	}
	return amountsOf(requests)
}

// plainRequests gives the requests of a pod that has one container and nothing to allow for.
// The library builds a dozen maps to find the same, and is asked at each change of each pod.
func plainRequests(pod *corev1.Pod) (_ corev1.ResourceList, plain bool) {
	spec := &pod.Spec
	if len(spec.Containers) != 1 || len(spec.InitContainers)+len(spec.Overhead)+len(spec.ResourceClaims) > 0 || spec.Resources != nil ||
		resourcehelper.IsPodResizeInfeasible(pod) {
		return nil, false
	}
	requests := spec.Containers[0].Resources.Requests
	return requests, !slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool {
		return c.AllocatedResources != nil && !maps.Equal(c.AllocatedResources, requests) || c.Resources != nil && !maps.Equal(c.Resources.Requests, requests)
	})
}

// weight is a pod's CPU and memory with a nominal request for each container
// that has none, so that such pods do not all land on one node.
type weight struct{ cpu, memory int64 }

var nominal = weight{cpu: 100, memory: 200 << 20}

func weightOf(pod *corev1.Pod) weight {
	requests, plain := plainRequests(pod)
	if !plain {
		a := amountsOf(resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{
			UseStatusResources: true,
			NonMissingContainerRequests: corev1.ResourceList{
				corev1.ResourceCPU:    *resource.NewMilliQuantity(nominal.cpu, resource.DecimalSI),
				corev1.ResourceMemory: *resource.NewQuantity(nominal.memory, resource.BinarySI),
			},
		}))
		return weight{cpu: a.cpu, memory: a.memory}
	}
	w := nominal
	if cpu, found := requests[corev1.ResourceCPU]; found {
		w.cpu = scaled(cpu, resource.Milli)
	}
	if memory, found := requests[corev1.ResourceMemory]; found {
		w.memory = scaled(memory, 0)
	}
	return w
}

// usage is what a node's pods take.
type usage struct {
	pods     int64
	requests amounts
	weight   weight
	ports    []hostPort
}

func (u *usage) add(pod *Pod, delta int) {
	sign := int64(delta)
	u.pods += sign
	u.requests.cpu += sign * pod.requests.cpu
	u.requests.memory += sign * pod.requests.memory
	u.requests.storage += sign * pod.requests.storage
	for name, amount := range pod.requests.extended {
		u.requests.addExtended(name, sign*amount)
	}
	u.weight.cpu += sign * pod.weight.cpu
	u.weight.memory += sign * pod.weight.memory
	for _, port := range pod.ports {
		if delta > 0 {
			u.ports = append(u.ports, port)
		} else {
			i := slices.Index(u.ports, port)
			u.ports = slices.Delete(u.ports, i, i+1)
		}
	}
}

func (u *usage) clone() *usage {
	c := *u
	c.requests.extended, c.ports = maps.Clone(u.requests.extended), slices.Clone(u.ports)
	return &c
}

func fitResources(out []Rejection, pod *Pod, n *node, u *usage) []Rejection {
	if u.pods >= n.maxPods {
		out = append(out, Rejection{Code: TooManyPods, Resource: corev1.ResourcePods, Need: 1, Used: u.pods, Capacity: n.maxPods})
	}
	fit := func(name corev1.ResourceName, need, used, capacity int64) {
		if need > 0 && need > capacity-used {
			out = append(out, Rejection{Code: Insufficient, Resource: name, Need: need, Used: used, Capacity: capacity})
		}
	}
	fit(corev1.ResourceCPU, pod.requests.cpu, u.requests.cpu, n.allocatable.cpu)
	fit(corev1.ResourceMemory, pod.requests.memory, u.requests.memory, n.allocatable.memory)
	fit(corev1.ResourceEphemeralStorage, pod.requests.storage, u.requests.storage, n.allocatable.storage)
	if len(pod.requests.extended) > 0 {
		from := len(out)
		for name, need := range pod.requests.extended {
			fit(name, need, u.requests.extended[name], n.allocatable.extended[name])
		}
		slices.SortFunc(out[from:], func(a, b Rejection) int { return cmp.Compare(a.Resource, b.Resource) })
	}
	return out
}

const anyAddress = "0.0.0.0"

type hostPort struct {
	address  string
	protocol corev1.Protocol
	port     int32
}

func (p hostPort) String() string {
	return net.JoinHostPort(p.address, strconv.Itoa(int(p.port))) + "/" + string(p.protocol)
}

func (p hostPort) clashes(q hostPort) bool {
	return p.port == q.port && p.protocol == q.protocol && (p.address == q.address || p.address == anyAddress || q.address == anyAddress)
}

// hostPortsOf lists the ports of the containers that run for the pod's whole life.
func hostPortsOf(pod *corev1.Pod) (ports []hostPort) {
	collect := func(container *corev1.Container) {
		for _, p := range container.Ports {
			// A template on the host's network has yet to have its hostPort defaulted.
			if p.HostPort == 0 && pod.Spec.HostNetwork {
				p.HostPort = p.ContainerPort
			}
			if p.HostPort > 0 {
				ports = append(ports, hostPort{cmp.Or(p.HostIP, anyAddress), cmp.Or(p.Protocol, corev1.ProtocolTCP), p.HostPort})
			}
		}
	}
	for i := range pod.Spec.InitContainers {
		if c := &pod.Spec.InitContainers[i]; podrefs.IsSidecar(c) {
			collect(c)
		}
	}
	for i := range pod.Spec.Containers {
		collect(&pod.Spec.Containers[i])
	}
	return ports
}

func fitPorts(out []Rejection, pod *Pod, u *usage) []Rejection {
	for _, port := range pod.ports {
		if slices.ContainsFunc(u.ports, port.clashes) {
			return append(out, Rejection{Code: HostPort, Name: port.String()})
		}
	}
	return out
}

// leastAllocated is the mean share of CPU and memory that would stay free.
func leastAllocated(pod *Pod, n *node) int64 {
	var sum, resources int64
	add := func(used, capacity int64) {
		if capacity > 0 {
			sum += max(0, capacity-used) * MaxScore / capacity
			resources++
		}
	}
	add(n.usage.weight.cpu+pod.weight.cpu, n.allocatable.cpu)
	add(n.usage.weight.memory+pod.weight.memory, n.allocatable.memory)
	if resources == 2 {
		return sum / 2
	}
	return sum
}

// balancedAllocation is highest where equal shares of CPU and memory would be requested.
func balancedAllocation(pod *Pod, n *node) int64 {
	if n.allocatable.cpu == 0 || n.allocatable.memory == 0 {
		return MaxScore
	}
	cpu := min(1, float64(n.usage.requests.cpu+pod.requests.cpu)/float64(n.allocatable.cpu))
	memory := min(1, float64(n.usage.requests.memory+pod.requests.memory)/float64(n.allocatable.memory))
	return int64((1 - math.Abs(cpu-memory)/2) * MaxScore)
}
