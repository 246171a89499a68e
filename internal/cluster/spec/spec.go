// Package spec describes a local cluster and where its state lies on disk.
// The supervisor reads it before the Kubernetes packages load, so it imports none.
package spec

import (
	"net/netip"

	"github.com/coracle/coracle/internal/network/addressing"
	"github.com/coracle/coracle/internal/timescale"
)

// Format is the version of the state on disk.
const Format = 1

// APIPort is where the API server listens inside the cluster.
const APIPort = 6443

// Cluster is what `up` was asked for, with the changes of `node add` and `node remove`.
type Cluster struct {
	Format int    `json:"format"`
	Name   string `json:"name"`
	// API is where the API server is published on the user's machine.
	API netip.AddrPort `json:"api"`
	// FixedAPI is set if the user chose the API's port. Otherwise it moves when it is taken.
	FixedAPI bool `json:"fixedAPI,omitempty"`
	// Kubeconfigs are the user's files that have been given this cluster's context.
	Kubeconfigs []string        `json:"kubeconfigs,omitempty"`
	Network     addressing.Plan `json:"network"`
	Nodes       []Node          `json:"nodes"`
	// Simulated is how many nodes run no containers.
	Simulated int `json:"simulated,omitempty"`
	// SimulatedOnly makes Nodes simulated too. Such a cluster is one process, and needs neither root nor Linux.
	SimulatedOnly bool            `json:"simulatedOnly,omitempty"`
	TimeScale     timescale.Scale `json:"timeScale,omitempty"`
	OpenShift     bool            `json:"openShift,omitempty"`
	Offline       bool            `json:"offline,omitempty"`
	// InsecureRegistries are the HOST:PORT pairs beyond loopback that may use plain HTTP.
	InsecureRegistries []string `json:"insecureRegistries,omitempty"`
	// RegistryMirrors lists, for a registry, the mirrors to try before it.
	RegistryMirrors map[string][]string `json:"registryMirrors,omitempty"`
	// Server is set for the state of `coracle server`, which has no Nodes and no node range.
	Server *Server `json:"server,omitempty"`
}

// Server is how `coracle server` last ran. What all servers of a cluster share is in etcd.
type Server struct {
	// Advertise is the address that other machines reach it at.
	Advertise netip.Addr `json:"advertise"`
	// Hosts are further names and addresses for its certificate.
	Hosts []string `json:"hosts,omitempty"`
	// Etcd is empty for the embedded one.
	Etcd []string `json:"etcd,omitempty"`
	// Authority is the digest of the cluster's CA, by which the server knows its etcd.
	Authority string `json:"authority"`
}

// Node is a node that runs real containers, unless the cluster is SimulatedOnly.
type Node struct {
	Name string `json:"name"`
	// Index fixes the node's address and pod range.
	Index        int  `json:"index"`
	ControlPlane bool `json:"controlPlane,omitempty"`
	// Labels and Taints are set when the node first registers.
	Labels map[string]string `json:"labels,omitempty"`
	Taints []Taint           `json:"taints,omitempty"`
	// MilliCPU and Memory (bytes) are the limits of the node's cgroup. Zero means the machine's size.
	MilliCPU int64         `json:"milliCPU,omitempty"`
	Memory   int64         `json:"memory,omitempty"`
	Mounts   []Mount       `json:"mounts,omitempty"`
	Ports    []PortMapping `json:"ports,omitempty"`
}

// Taint is a Kubernetes taint.
type Taint struct {
	Key    string `json:"key"`
	Value  string `json:"value,omitempty"`
	Effect string `json:"effect"`
}

// Mount shares a path of the user's machine with a node.
type Mount struct {
	HostPath string `json:"hostPath"`
	NodePath string `json:"nodePath"`
	ReadOnly bool   `json:"readOnly,omitempty"`
}

// PortMapping publishes a node's port on the user's machine.
type PortMapping struct {
	// Listen with port 0 takes any free port.
	Listen   netip.AddrPort `json:"listen"`
	NodePort uint16         `json:"nodePort"`
	// Protocol is TCP or UDP.
	Protocol string `json:"protocol"`
}

// Node finds a node by name.
func (c *Cluster) Node(name string) (Node, bool) {
	for _, node := range c.Nodes {
		if node.Name == name {
			return node, true
		}
	}
	return Node{}, false
}

// SimulatedStem, with 1, 2, 3… appended, names the nodes that Simulated counts.
func (c *Cluster) SimulatedStem() string { return c.Name + "-simulated" }

// URL is where the API is for the user: on this machine, or for a server that others reach, at its own address.
func (c *Cluster) URL() string {
	address := c.API
	if c.Server != nil {
		address = c.InsideAPI()
	} else if address.Addr().IsUnspecified() {
		address = netip.AddrPortFrom(Loopback(), address.Port())
	}
	return "https://" + address.String()
}

// InsideAPI is where nodes and pods reach the API server.
func (c *Cluster) InsideAPI() netip.AddrPort {
	if c.Server != nil {
		return netip.AddrPortFrom(c.Server.Advertise, c.API.Port())
	}
	return netip.AddrPortFrom(c.Network.Gateway(), APIPort)
}
