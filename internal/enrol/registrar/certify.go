package registrar

import (
	"crypto/ecdsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/user"
	apirequest "k8s.io/apiserver/pkg/endpoints/request"

	"github.com/coracle/coracle/internal/enrol"
	"github.com/coracle/coracle/internal/pki"
)

const (
	userPrefix = "system:node:"
	backdate   = 5 * time.Minute
)

func provenKey(renewal enrol.Renewal) (*ecdsa.PublicKey, error) {
	request, err := pki.ParseRequest(renewal.Request)
	if err == nil {
		err = request.CheckSignature()
	}
	if err != nil {
		return nil, refuse("read the certificate request: %v", err)
	}
	key, ok := request.PublicKey.(*ecdsa.PublicKey)
	if !ok || key.Params().BitSize < 256 {
		return nil, refuse("a node's key must be ECDSA, of 256 bits or more")
	}
	return key, nil
}

// certify takes every name from the Node, and only the key from the machine.
func (r *registrar) certify(request *http.Request, node *corev1.Node, key *ecdsa.PublicKey) (answer enrol.Answer, err error) {
	answer.Grant = enrol.Grant{Name: node.Name, Network: r.Network, TimeScale: r.TimeScale}
	if answer.Address, err = netip.ParseAddr(node.Annotations[enrol.AddressAnnotation]); err != nil {
		return answer, refuse("node %q has lost its annotation %s; join again with a token", node.Name, enrol.AddressAnnotation)
	}
	if answer.PodRange, err = netip.ParsePrefix(node.Spec.PodCIDR); err != nil {
		return answer, fmt.Errorf("read the pod range of node %q: %w", node.Name, err)
	}
	template := func(usage x509.ExtKeyUsage) *x509.Certificate {
		return &x509.Certificate{
			Subject:   pkix.Name{CommonName: userPrefix + node.Name, Organization: []string{user.NodesGroup, enrol.NodeGroupPrefix + string(node.UID)}},
			PublicKey: key, KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{usage}, BasicConstraintsValid: true,
			NotBefore: time.Now().Add(-backdate), NotAfter: time.Now().Add(r.Life),
		}
	}
	if answer.ClientCertificate, err = r.Authority.Certify(template(x509.ExtKeyUsageClientAuth)); err != nil {
		return answer, err
	}
	serving := template(x509.ExtKeyUsageServerAuth)
	serving.DNSNames, serving.IPAddresses = []string{node.Name}, []net.IP{answer.Address.AsSlice()}
	if answer.ServingCertificate, err = r.Authority.Certify(serving); err != nil {
		return answer, err
	}
	answer.ServerList, err = r.serverList(request)
	return answer, err
}

// caller is the Node of the machine that sent a request.
func (r *registrar) caller(request *http.Request) (*corev1.Node, error) {
	who, _ := apirequest.UserFrom(request.Context())
	uid, joined := enrol.NodeUID(who)
	if !joined {
		return nil, refuse("only a node that has joined may ask this")
	}
	name := strings.TrimPrefix(who.GetName(), userPrefix)
	node, err := r.Client.CoreV1().Nodes().Get(request.Context(), name, metav1.GetOptions{})
	if err == nil && node.UID != uid {
		return nil, refuse("node %q %s", name, enrol.RemovedMessage)
	}
	return node, err
}

func (r *registrar) renew(request *http.Request, renewal enrol.Renewal) (any, error) {
	node, err := r.caller(request)
	if err != nil {
		return nil, err
	}
	key, err := provenKey(renewal)
	if err != nil {
		return nil, err
	}
	return r.certify(request, node, key)
}

func (r *registrar) leave(request *http.Request, _ struct{}) (any, error) {
	node, err := r.caller(request)
	if err != nil {
		return nil, err
	}
	return struct{}{}, r.Client.CoreV1().Nodes().Delete(request.Context(), node.Name, *metav1.NewPreconditionDeleteOptions(string(node.UID)))
}
