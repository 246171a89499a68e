// Package enrol is how a machine becomes a node and stays one: the join tokens,
// the messages, and the machine's side. Package registrar is the server's side.
//
// A machine makes its own keys, and sends a token's secret only to a server
// whose authority the token pins. The server makes the Node, and certificates
// that are good for as long as that Node exists.
package enrol

import (
	"net/netip"

	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/internal/network/addressing"
	"github.com/coracle/coracle/internal/timescale"
)

// The routes of a server. Anyone may ask to join; the others are for nodes.
const (
	JoinPath    = "/coracle/nodes/join"
	RenewPath   = "/coracle/nodes/renew"
	LeavePath   = "/coracle/nodes/leave"
	ServersPath = "/coracle/servers"
)

// ServerName is in the certificate of every server, and never in a node's.
const ServerName = "kubernetes.default.svc"

const (
	// MachineAnnotation on a Node is the digest of a secret that only its machine has.
	MachineAnnotation = "coracle.dev/machine"
	// AddressAnnotation on a Node is the address that its machine is certified for.
	AddressAnnotation = "coracle.dev/address"
	// NodeGroupPrefix and a Node's UID make a group in its client certificate.
	NodeGroupPrefix = "coracle:node:"
)

// Application is the body of a request to join.
type Application struct {
	TokenID     string `json:"tokenID"`
	TokenSecret string `json:"tokenSecret"`
	// Machine is a secret by which the server knows a machine that joins again.
	Machine string            `json:"machine"`
	Name    string            `json:"name"`
	Address netip.Addr        `json:"address"`
	Labels  map[string]string `json:"labels,omitempty"`
	Taints  []corev1.Taint    `json:"taints,omitempty"`
	Renewal
}

// Renewal is the body of a request for new certificates.
type Renewal struct {
	// Request is a certificate request in PEM, of which only the key counts.
	Request []byte `json:"request"`
}

// Grant is a node's place in its cluster.
type Grant struct {
	Name     string       `json:"name"`
	Address  netip.Addr   `json:"address"`
	PodRange netip.Prefix `json:"podRange"`
	// Network has no node range: machines bring their own addresses.
	Network   addressing.Plan `json:"network"`
	TimeScale timescale.Scale `json:"timeScale,omitempty"`
}

// Answer is what a server gives a machine that joins or renews.
type Answer struct {
	Grant
	ClientCertificate  []byte `json:"clientCertificate"`
	ServingCertificate []byte `json:"servingCertificate"`
	ServerList
}

// ServerList is the live servers of a cluster, each as HOST:PORT.
type ServerList struct {
	Servers []string `json:"servers"`
}
