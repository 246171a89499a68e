package integration

import (
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"slices"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/keyutil"

	"github.com/coracle/coracle/internal/pki"
	"github.com/coracle/coracle/internal/testenv"
)

const rbacV1 = "rbac.authorization.k8s.io/v1 "

func (u *apiUser) whoami() (authenticationv1.UserInfo, error) {
	review, err := u.AuthenticationV1().SelfSubjectReviews().Create(u.t.Context(), &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	return review.Status.UserInfo, err
}

func (u *apiUser) token(account string, spec authenticationv1.TokenRequestSpec) (string, error) {
	answer, err := u.CoreV1().ServiceAccounts(u.namespace).CreateToken(u.t.Context(), account, &authenticationv1.TokenRequest{Spec: spec}, metav1.CreateOptions{})
	return answer.Status.Token, err
}

func (u *apiUser) can(verb, group, resource string) bool {
	return must(u.AuthorizationV1().SelfSubjectAccessReviews().Create(u.t.Context(), &authorizationv1.SelfSubjectAccessReview{
		Spec: authorizationv1.SelfSubjectAccessReviewSpec{
			ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: u.namespace, Verb: verb, Group: group, Resource: resource},
		},
	}, metav1.CreateOptions{}))(u.t).Status.Allowed
}

func bindingOf(kind, role, user string) string {
	return fmt.Sprintf("roleRef: {kind: %s, name: %s}, subjects: [{kind: User, name: %s}]", kind, role, user)
}

func TestTokensDieWithWhatTheyAreBoundTo(t *testing.T) {
	admin := newAdmin(t)
	admin.create("v1 ServiceAccount robot", "")
	admin.create("v1 Pod holder", "spec: {serviceAccountName: robot, "+oneContainer+"}")
	admin.create("v1 Secret holder", "")
	admin.create("v1 Node holder", "")
	for _, id := range []string{"v1 Pod holder", "v1 Secret holder", "v1 Node holder", "v1 ServiceAccount robot"} {
		var spec authenticationv1.TokenRequestSpec
		if kind := strings.Fields(id)[1]; kind != "ServiceAccount" {
			spec.BoundObjectRef = &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: kind, Name: "holder"}
		}
		robot := admin.withToken(must(admin.token("robot", spec))(t))
		if who := must(robot.whoami())(t); who.Username != "system:serviceaccount:"+admin.namespace+":robot" || !slices.Contains(who.Groups, "system:serviceaccounts") {
			t.Errorf("a token bound to %s is %v", id, who)
		}
		check(t, admin.delete(id))
		if spec.BoundObjectRef == nil {
			admin.create(id, "") // one of the same name does not bring it back
		}
		testenv.Eventually(t, "the token bound to "+id+" dies", func() error { _, err := robot.whoami(); return refusal(err, "Unauthorized") })
	}
}

func TestTokenReviewHoldsATokenToItsAudience(t *testing.T) {
	admin := newAdmin(t)
	token := must(admin.token("default", authenticationv1.TokenRequestSpec{Audiences: []string{"vault"}}))(t)
	const review = "authentication.k8s.io/v1 TokenReview r"
	admin.want(admin.create(review, "spec: {audiences: [vault, other], token: "+token+"}"), "{.status.authenticated} {.status.audiences[*]}", "true vault")
	admin.want(admin.create(review, "spec: {token: "+token+"}"), "{.status.authenticated}", "")
	_, err := admin.withToken(token).whoami()
	wantRefusal(t, err, "Unauthorized")
	_, err = admin.token("default", authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(60))})
	wantRefusal(t, err, "may not specify a duration less than 10 minutes")

	robot := admin.withToken(must(admin.token("default", authenticationv1.TokenRequestSpec{}))(t))
	if keys := string(must(robot.raw("/openid/v1/jwks"))(t)); !strings.Contains(keys, `"crv":"P-256"`) {
		t.Errorf("the published keys are %s", keys)
	}
}

func TestTokenSecretIsFilledAndGoesWithItsAccount(t *testing.T) {
	admin := newAdmin(t)
	admin.create("v1 ServiceAccount robot", "")
	admin.create("v1 Secret key", "type: kubernetes.io/service-account-token, metadata: {annotations: {kubernetes.io/service-account.name: robot}}")
	admin.await("v1 Secret key", "{.data.namespace}", base64.StdEncoding.EncodeToString([]byte(admin.namespace)))
	robot := admin.withToken(string(must(admin.CoreV1().Secrets(admin.namespace).Get(t.Context(), "key", metav1.GetOptions{}))(t).Data["token"]))
	if who := must(robot.whoami())(t); !strings.HasSuffix(who.Username, ":robot") {
		t.Errorf("the token is %v", who)
	}
	check(t, admin.delete("v1 ServiceAccount robot"))
	admin.awaitGone("v1 Secret key")
	_, err := robot.whoami()
	wantRefusal(t, err, "Unauthorized")
}

func TestRolesGrantWhatTheySayAndNoMore(t *testing.T) {
	admin := newAdmin(t)
	jane := admin.as("jane")
	_, err := jane.get("v1 ServiceAccount default")
	wantRefusal(t, err, `User "jane" cannot get resource "serviceaccounts"`)
	_, err = admin.withToken("").get("v1 ServiceAccount default")
	wantRefusal(t, err, `User "system:anonymous" cannot get`)

	admin.create(rbacV1+"RoleBinding jane", bindingOf("ClusterRole", "admin", "jane"))
	jane.create(rbacV1+"RoleBinding joe", bindingOf("ClusterRole", "view", "joe"))
	if joe := admin.as("joe"); !joe.can("list", "apps", "deployments") || joe.can("get", "", "secrets") || joe.can("delete", "", "pods") {
		t.Error("view should read all but Secrets, and write nothing")
	}
	const notHeld = "is attempting to grant RBAC permissions not currently held:\n"
	jane.refused(rbacV1+"RoleBinding root", bindingOf("ClusterRole", "cluster-admin", "jane"), notHeld)
	const quotas = "rules: [{verbs: [delete, patch], apiGroups: [''], resources: [resourcequotas]}]"
	jane.refused(rbacV1+"Role quotas", quotas, notHeld+`{APIGroups:[""], Resources:["resourcequotas"], Verbs:["delete" "patch"]}`)
	jane.create(rbacV1+"Role quotas", "")
	_, err = jane.apply("jane", rbacV1+"Role quotas", quotas)
	wantRefusal(t, err, notHeld)

	admin.create(rbacV1+"ClusterRole quotas", "metadata: {labels: {rbac.authorization.k8s.io/aggregate-to-edit: 'true'}}, "+quotas)
	testenv.Eventually(t, "admin includes edit's new rule", func() error { _, err := jane.apply("jane", rbacV1+"Role quotas", quotas); return err })
	rules := jane.create("authorization.k8s.io/v1 SelfSubjectRulesReview r", "spec: {namespace: "+admin.namespace+"}")
	if listed := jane.read(rules, "{.status.resourceRules[*].resources[*]}"); !strings.Contains(listed, "pods/exec") {
		t.Errorf("jane's rules are for %s", listed)
	}
}

func TestImpersonationNeedsItsOwnRight(t *testing.T) {
	admin := newAdmin(t)
	asJoe := func(config *rest.Config) (authenticationv1.UserInfo, error) {
		config = rest.CopyConfig(config)
		config.Impersonate.UserName = "joe"
		return admin.with(config).whoami()
	}
	if who := must(asJoe(admin.cluster.Config))(t); who.Username != "joe" {
		t.Errorf("the administrator became %v", who)
	}
	_, err := asJoe(admin.cluster.configFor(t, pki.Identity{User: "jane"}))
	wantRefusal(t, err, `cannot impersonate resource "users"`)
}

func TestApprovedCertificateRequestAddsAUser(t *testing.T) {
	admin := newAdmin(t)
	key := must(pki.NewKey())(t)
	request := func(group, usage string) string {
		der := must(x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{Subject: pkix.Name{CommonName: "jane", Organization: []string{group}}}, key))(t)
		return fmt.Sprintf("spec: {signerName: kubernetes.io/kube-apiserver-client, usages: [%s], request: %s}", usage,
			base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: der})))
	}
	const kind, approval = "certificates.k8s.io/v1 CertificateSigningRequest ", "status: {conditions: [{type: Approved, status: 'True'}]}"
	admin.refused(kind+"root", request("system:masters", "client auth"), "system:masters group is not allowed")
	admin.create(kind+"server", request("sailors", "server auth"))
	must(admin.patch(kind+"server", approval, "approval"))(t)
	admin.await(kind+"server", "{.status.conditions[*].message}", "invalid usage for client certificate: server auth")

	admin.create(kind+"jane", request("sailors", "client auth"))
	admin.create(rbacV1+"ClusterRole clerk", "rules: [{verbs: [patch], apiGroups: ['*'], resources: ['*/approval']}]")
	admin.create(rbacV1+"ClusterRoleBinding clerk", bindingOf("ClusterRole", "clerk", "joe"))
	_, err := admin.as("joe").patch(kind+"jane", approval, "approval")
	wantRefusal(t, err, "user not permitted to approve requests with signerName")
	must(admin.patch(kind+"jane", approval, "approval"))(t)

	config := rest.AnonymousClientConfig(admin.cluster.Config)
	config.KeyData = must(keyutil.MarshalPrivateKeyToPEM(key))(t)
	testenv.Eventually(t, "the request is signed", func() error {
		config.CertData = must(admin.CertificatesV1().CertificateSigningRequests().Get(t.Context(), "jane", metav1.GetOptions{}))(t).Status.Certificate
		_, err := pki.Pair{Cert: config.CertData, Key: config.KeyData}.TLS()
		return err
	})
	if who := must(admin.with(config).whoami())(t); who.Username != "jane" || who.Groups[0] != "sailors" {
		t.Errorf("the certificate is for %v", who)
	}
}

func TestNodeReachesOnlyWhatItsPodsNeed(t *testing.T) {
	admin := newAdmin(t)
	node := admin.as("system:node:a", "system:nodes")
	node.want(node.create("v1 Node a", "metadata: {labels: {node-role.kubernetes.io/worker: ''}}"), "{.spec.taints[0].key}", "node.kubernetes.io/not-ready")
	node.refused("v1 Node b", "", `node "a" is not allowed to modify node "b"`)
	admin.create("v1 Node b", "")
	must(node.patch("v1 Node a", "metadata: {labels: {topology.kubernetes.io/zone: z}}"))(t)
	_, err := node.patch("v1 Node a", "metadata: {labels: {node-restriction.kubernetes.io/trusted: 'true'}}")
	wantRefusal(t, err, "is not allowed to modify labels")
	_, err = node.patch("v1 Node a", "spec: {taints: [{key: mine, effect: NoSchedule}]}")
	wantRefusal(t, err, "is not allowed to modify taints")
	_, err = node.CoreV1().Pods("").List(t.Context(), metav1.ListOptions{})
	wantRefusal(t, err, "cannot list")
	must(node.CoreV1().Pods("").List(t.Context(), metav1.ListOptions{FieldSelector: "spec.nodeName=a"}))(t)

	for name, own := range map[string]bool{"a": true, "b": false} {
		admin.create("v1 Secret "+name, "")
		pod := admin.create("v1 Pod "+name, fmt.Sprintf("spec: {nodeName: %s, volumes: [{name: v, secret: {secretName: %[1]s}}], %s}", name, oneContainer))
		_, read := node.get("v1 Secret " + name)
		_, status := node.patch("v1 Pod "+name, "status: {message: hello}", "status")
		_, token := node.token("default", authenticationv1.TokenRequestSpec{
			BoundObjectRef: &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: name, UID: pod.GetUID()},
		})
		for what, err := range map[string]error{"secret": read, "status": status, "token": token, "deletion": node.delete("v1 Pod " + name)} {
			if own && err != nil || !own && refusal(err, "forbidden") != nil {
				t.Errorf("%s of pod %s, by node a: %v", what, name, err)
			}
		}
	}
}
