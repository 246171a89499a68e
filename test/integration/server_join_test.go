package integration

import (
	"crypto/x509"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/internal/cluster/server"
	"github.com/coracle/coracle/internal/enrol"
	"github.com/coracle/coracle/internal/testenv"
)

func TestJoiningAndEachRefusal(t *testing.T) {
	t.Parallel()
	s := launchServer(t, newServerDir(t), server.Options{
		Pods: netip.MustParsePrefix("10.8.0.0/23"), Hosts: []string{"api.example", "192.0.2.200"}, NodeCertificateLife: time.Minute,
	})()
	ctx, token, tokens := t.Context(), *s.first, enrol.NewTokens(s)
	first := s.request(token, "a", 1)
	first.Labels = map[string]string{"rack": "4"}
	a := must(enrol.Join(ctx, first))(t)
	s.want(must(s.get("v1 Node a"))(t), "{.spec.podCIDR} {.metadata.labels.rack}", "10.8.0.0/24 4")

	wrong, unknown, expired, revoked := token, token, s.newToken(-time.Second), s.newToken(time.Hour)
	wrong.Secret, unknown.ID = expired.Secret, "nosuch"
	must(tokens.Revoke(ctx, revoked.String()))(t)
	with := func(change func(*enrol.Request)) enrol.Request {
		r := s.request(token, "b", 2)
		change(&r)
		return r
	}
	for _, c := range []struct {
		enrol.Request
		want string
	}{
		{s.request(wrong, "b", 2), "the token is wrong"},
		{s.request(unknown, "b", 2), "the token is wrong"},
		{s.request(expired, "b", 2), "expired at"},
		{s.request(revoked, "b", 2), "was revoked at"},
		{s.request(token, "a", 2), `the node name "a" is already in use`},
		{s.request(token, "b", 1), `already in use by node "a"`},
		{s.request(token, "kubernetes", 2), "reserved"},
		{s.request(token, enrol.ServerName, 2), "reserved"},
		{s.request(token, "api.example", 2), "in the certificate of the server"},
		{s.request(token, "b", 200), "in the certificate of the server"},
		{s.request(token, "*.example", 2), "cannot be a node's name"},
		{s.request(token, "10.96.0.1", 2), "cannot be a node's name"},
		{with(func(r *enrol.Request) { r.Address = netip.MustParseAddr("10.96.0.1") }), "Service range"},
		{with(func(r *enrol.Request) { r.Address = netip.MustParseAddr("127.0.0.1") }), "cannot be a node's address"},
		{with(func(r *enrol.Request) { r.Labels = map[string]string{"node-restriction.kubernetes.io/x": ""} }), "may not give itself"},
		{with(func(r *enrol.Request) { r.Labels = map[string]string{"rack": "no spaces"} }), "Invalid value"},
		{with(func(r *enrol.Request) { r.Dir = first.Dir }), `has joined as node "a"`},
	} {
		_, err := enrol.Join(ctx, c.Request)
		if wantError(t, c.Name, err, c.want); !errors.As(err, new(enrol.Refusal)) {
			t.Errorf("%v is no refusal, so it would be tried again", err)
		}
	}
	if listed := fmt.Sprint(must(tokens.List(ctx))(t)); !strings.Contains(listed, expired.ID+" Expired") || !strings.Contains(listed, revoked.ID+" Revoked") {
		t.Errorf("tokens: %s", listed)
	}
	if stored := must(s.CoreV1().Secrets(metav1.NamespaceSystem).Get(ctx, "join-token-"+token.ID, metav1.GetOptions{}))(t); strings.Contains(fmt.Sprintf("%s", stored.Data), token.Secret) {
		t.Error("a token's secret is stored")
	}

	first.Address = netip.MustParseAddr("192.0.2.9")
	if again := must(enrol.Join(ctx, first))(t); again.Grant().PodRange != a.Grant().PodRange || again.Grant().Address != first.Address {
		t.Errorf("the same machine came back as %v", again.Grant())
	}
	b := must(enrol.Join(ctx, s.request(token, "b", 2)))(t)
	_, err := enrol.Join(ctx, s.request(token, "c", 3))
	wantError(t, "a third node", err, "has room for 2 nodes")

	// With a life of a minute, and five of backdating, every certificate is due.
	old := must(enrol.Open(first.Dir))(t).Serving().Current().Leaf
	a = must(enrol.Open(first.Dir))(t)
	check(t, a.Refresh(ctx))
	renewed := a.Serving().Current().Leaf
	if renewed.Equal(old) || slices.Equal(renewed.RawSubjectPublicKeyInfo, old.RawSubjectPublicKeyInfo) || !must(enrol.Open(first.Dir))(t).Serving().Current().Leaf.Equal(renewed) {
		t.Error("the renewed certificate is not new, has the old key, or is not on disk")
	}
	for host, good := range map[string]bool{"a": true, "192.0.2.9": true, "b": false, enrol.ServerName: false, "127.0.0.1": false} {
		if _, err := renewed.Verify(x509.VerifyOptions{Roots: a.Authority(), DNSName: host}); (err == nil) != good {
			t.Errorf("node a as %s: %v", host, err)
		}
	}

	check(t, b.Leave(ctx))
	testenv.Eventually(t, "the node that left is refused", func() error {
		if err := b.Refresh(ctx); err == nil || !strings.Contains(err.Error(), enrol.RemovedMessage) {
			return fmt.Errorf("it got %v", err)
		}
		return nil
	})
	check(t, b.Leave(ctx))
	must(enrol.Join(ctx, s.request(token, "b", 2)))(t)
	testenv.Eventually(t, "the old machine is refused, after another took its name", func() error {
		_, err := s.asMember(b).CoreV1().Nodes().Get(ctx, "b", metav1.GetOptions{})
		return refusal(err, enrol.RemovedMessage)
	})
}

func TestJoinedNodeTouchesOnlyItsOwn(t *testing.T) {
	t.Parallel()
	s := launchServer(t, newServerDir(t), server.Options{})()
	node := s.asMember(must(enrol.Join(t.Context(), s.request(*s.first, "a", 1)))(t))
	must(enrol.Join(t.Context(), s.request(*s.first, "b", 2)))(t)
	for _, name := range []string{"a", "b"} {
		s.create("v1 PersistentVolume "+name, fmt.Sprintf(
			"spec: {capacity: {storage: 1}, accessModes: [ReadWriteOnce], hostPath: {path: /x}, claimRef: {namespace: default, name: %s}}", name))
		s.create("v1 Pod "+name, fmt.Sprintf("spec: {nodeName: %s, volumes: [{name: s, secret: {secretName: %[1]s}}, {name: c, configMap: {name: %[1]s}}, "+
			"{name: v, persistentVolumeClaim: {claimName: %[1]s}}], %s}", name, oneContainer))
	}
	// Each is VERB RESOURCE[.GROUP] NAMESPACE NAME.
	for want, requests := range map[bool][]string{
		true: {
			"get pods default a", "watch secrets default a", "get configmaps default a", "get persistentvolumeclaims default a", "watch persistentvolumes - a",
			"update leases.coordination.k8s.io kube-node-lease a", "watch nodes - -", "watch services - -", "watch endpointslices.discovery.k8s.io - -",
		},
		false: {
			"get pods default b", "get secrets default b", "get configmaps default b", "get persistentvolumeclaims default b", "get persistentvolumes - b",
			"get leases.coordination.k8s.io kube-node-lease b", "list leases.coordination.k8s.io kube-node-lease -", "update leases.coordination.k8s.io kube-system coracle-leader",
			"list pods - -", "list secrets default -", "list configmaps default -", "list persistentvolumes - -", "list namespaces - -", "update secrets default a",
			"get secrets kube-system a", "get secrets kube-system join-token-" + s.first.ID, "update pods default a", "delete nodes - b", "create services default -",
		},
	} {
		for _, request := range requests {
			words := strings.Split(strings.ReplaceAll(request, " -", " "), " ")
			resource, group, _ := strings.Cut(words[1], ".")
			review := must(node.AuthorizationV1().SelfSubjectAccessReviews().Create(t.Context(), &authorizationv1.SelfSubjectAccessReview{
				Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &authorizationv1.ResourceAttributes{
					Verb: words[0], Group: group, Resource: resource, Namespace: words[2], Name: words[3],
				}},
			}, metav1.CreateOptions{}))(t)
			if review.Status.Allowed != want {
				t.Errorf("%s: allowed is %v", request, review.Status.Allowed)
			}
		}
	}
	must(node.patch("v1 Node a", "status: {addresses: [{type: Hostname, address: a}, {type: InternalIP, address: 192.0.2.1}]}", "status"))(t)
	_, err := node.patch("v1 Node a", "status: {addresses: [{type: InternalIP, address: 192.0.2.2}]}", "status")
	wantRefusal(t, err, "cannot report 192.0.2.2")
	for patch, want := range map[string]string{
		"metadata: {annotations: {coracle.dev/address: 192.0.2.7}}":      "modify the annotation",
		"metadata: {annotations: {coracle.dev/machine: null}}":           "modify the annotation",
		"metadata: {labels: {kubernetes.io/hostname: b}}":                "modify labels",
		"metadata: {labels: {node-role.kubernetes.io/control-plane: a}}": "modify labels",
		"metadata: {finalizers: [example.com/stay]}":                     "modify finalizers",
		"spec: {taints: null}":                                           "modify taints",
	} {
		_, err := node.patch("v1 Node a", patch)
		wantRefusal(t, err, want)
	}
	_, err = node.patch("v1 Node b", "metadata: {labels: {x: z}}")
	wantRefusal(t, err, `not allowed to modify node "b"`)
	const mirror = "metadata: {annotations: {kubernetes.io/config.mirror: x}}, spec: {nodeName: a, " + oneContainer
	node.refused("v1 Pod thief", mirror+", volumes: [{name: s, secret: {secretName: b}}]}", "secrets")
	node.refused("v1 Pod thief", mirror+", imagePullSecrets: [{name: b}]}", "secrets")
	node.refused("v1 Pod thief", mirror+", serviceAccountName: default}", "service account")
	node.refused("v1 Pod thief", mirror+"}", "owner reference")
	_, err = node.CoreV1().RESTClient().Get().AbsPath("/coracle/backup").DoRaw(t.Context())
	wantError(t, "a node's backup", err, "")

	must(s.patch("v1 Node a", "metadata: {finalizers: [example.com/stay]}"))(t)
	check(t, s.delete("v1 Node a"))
	testenv.Eventually(t, "a node that a finalizer holds is refused", func() error {
		_, err := node.get("v1 Secret a")
		return refusal(err, enrol.RemovedMessage)
	})

	s.create("v1 PersistentVolumeClaim many", "spec: {storageClassName: shared, accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}}")
	s.awaitEvent("joined machines share no directory")
	s.create("v1 Service outer", "spec: {type: LoadBalancer, ports: [{port: 80}]}")
	s.awaitEvent("no built-in load balancer")
}
