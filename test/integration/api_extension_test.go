package integration

import (
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/coracle/coracle/internal/pki"
	"github.com/coracle/coracle/internal/testenv"
)

// backend is a TLS server on loopback that the cluster's authority certified.
type backend struct {
	port int
	// service and authority are the YAML of a reference to it, and of its caBundle.
	service, authority string
}

func (u *apiUser) serve(handler http.HandlerFunc) backend {
	authority := u.cluster.Secrets.Cluster
	pair := must(authority.Issue(pki.Identity{Hosts: []string{"127.0.0.1", "backend." + u.namespace + ".svc"}}))(u.t)
	server := httptest.NewUnstartedServer(handler)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{must(pair.TLS())(u.t)}, ClientAuth: tls.RequestClientCert}
	server.StartTLS()
	u.t.Cleanup(server.Close)
	must(u.apply("test", "v1 Service backend", "spec: {type: ExternalName, externalName: localhost}"))(u.t)
	port := server.Listener.Addr().(*net.TCPAddr).Port
	return backend{
		port:      port,
		service:   fmt.Sprintf("service: {namespace: %s, name: backend, port: %d}", u.namespace, port),
		authority: "caBundle: " + base64.StdEncoding.EncodeToString(authority.PEM.Cert),
	}
}

// answerReview decodes a review, lets fill answer it, and sends it back.
func answerReview[T any](fill func(*T)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var review T
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		fill(&review)
		sendJSON(w, review)
	}
}

func sendJSON(w http.ResponseWriter, body any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(body)
}

const boats = "apiextensions.k8s.io/v1 CustomResourceDefinition boats.example.com"

func boatDefinition(more, versions string) string {
	return "spec: {group: example.com, scope: Namespaced, names: {kind: Boat, plural: boats}, " + more + " versions: [" + versions + "]}"
}

func boatVersion(name string, stored bool, field string) string {
	return fmt.Sprintf(`{name: %s, served: true, storage: %t,
		subresources: {status: {}, scale: {specReplicasPath: .spec.%s, statusReplicasPath: .status.count}},
		schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {%[3]s: {type: integer, default: 2}},
			x-kubernetes-validations: [{rule: 'self.%[3]s %% 2 == 0', message: they come in pairs}]}}}}}`, name, stored, field)
}

func TestCustomResourcesAreDefaultedValidatedScaledAndKept(t *testing.T) {
	admin := newAdmin(t)
	admin.create(boats, boatDefinition("", boatVersion("v1", true, "oars")))
	const skiff = "example.com/v1 Boat skiff"
	admin.want(must(admin.apply("yard", skiff, "spec: {}"))(t), "{.spec.oars}", "2")
	_, err := admin.patch(skiff, "spec: {oars: 3}")
	wantRefusal(t, err, "they come in pairs")
	client, _ := admin.parse(skiff, "")
	must(client.Patch(t.Context(), "skiff", "application/merge-patch+json", []byte(`{"spec": {"replicas": 4}}`), metav1.PatchOptions{}, "scale"))(t)
	if schema := string(must(admin.raw("/openapi/v3/apis/example.com/v1"))(t)); !strings.Contains(schema, `"oars"`) {
		t.Error("the published schema has no oars")
	}
	admin.await("apiregistration.k8s.io/v1 APIService v1.example.com", "{.spec.group}", "example.com")

	admin.cluster.restart(t)
	admin = admin.with(admin.cluster.Config)
	must(admin.cluster.Discovery().ServerResourcesForGroupVersion("example.com/v1"))(t)
	admin.want(must(admin.get(skiff))(t), "{.spec.oars}", "4")
	check(t, admin.delete(boats))
	admin.awaitGone(boats)
	admin.awaitGone("apiregistration.k8s.io/v1 APIService v1.example.com")
}

func TestCustomResourcesAreConvertedByWebhook(t *testing.T) {
	admin := newAdmin(t)
	hook := admin.serve(answerReview(func(review *apiextensionsv1.ConversionReview) {
		rename := strings.NewReplacer(`"oars"`, `"paddles"`, `"apiVersion":"example.com/v1"`, `"apiVersion":"example.com/v2"`)
		if review.Request.DesiredAPIVersion == "example.com/v1" {
			rename = strings.NewReplacer(`"paddles"`, `"oars"`, `"apiVersion":"example.com/v2"`, `"apiVersion":"example.com/v1"`)
		}
		review.Response = &apiextensionsv1.ConversionResponse{UID: review.Request.UID, Result: metav1.Status{Status: metav1.StatusSuccess}}
		for _, obj := range review.Request.Objects {
			obj.Raw = []byte(rename.Replace(string(obj.Raw)))
			review.Response.ConvertedObjects = append(review.Response.ConvertedObjects, obj)
		}
	}))
	conversion := fmt.Sprintf("conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {%s, %s}}},", hook.service, hook.authority)
	admin.create(boats, boatDefinition(conversion, boatVersion("v1", true, "oars")+","+boatVersion("v2", false, "paddles")))
	must(admin.apply("yard", "example.com/v1 Boat skiff", "spec: {oars: 6}"))(t)
	admin.want(must(admin.get("example.com/v2 Boat skiff"))(t), "{.spec.paddles}", "6")
}

func TestWebhooksMutateAndRefuse(t *testing.T) {
	admin := newAdmin(t)
	hook := admin.serve(func(w http.ResponseWriter, r *http.Request) {
		answerReview(func(review *admissionv1.AdmissionReview) {
			review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
			switch {
			case r.URL.Path != "/validate":
				review.Response.PatchType = new(admissionv1.PatchTypeJSONPatch)
				review.Response.Patch = []byte(`[{"op": "add", "path": "/spec/containers/-", "value": {"name": "sidecar", "image": "s"}}]`)
			case review.Request.Name == "banned":
				review.Response.Allowed, review.Response.Result = false, &metav1.Status{Message: "not that one"}
			}
		})(w, r)
	})
	webhooks := func(address string) string {
		return fmt.Sprintf(`webhooks: [{name: hook.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {%s, %s},
			rules: [{operations: [CREATE], apiGroups: [''], apiVersions: [v1], resources: [pods]}]}]`, address, hook.authority)
	}
	admin.create("admissionregistration.k8s.io/v1 MutatingWebhookConfiguration inject", webhooks(hook.service))
	admin.create("admissionregistration.k8s.io/v1 ValidatingWebhookConfiguration ban", webhooks(fmt.Sprintf("url: 'https://127.0.0.1:%d/validate'", hook.port)))
	// The sidecar is defaulted, and gets its token in the second pass of the built-in plugins.
	var web *unstructured.Unstructured
	testenv.Eventually(t, "the webhook's Service is known", func() (err error) {
		web, err = admin.try("v1 Pod web", "spec: {"+oneContainer+"}")
		return err
	})
	admin.want(web, "{.spec.containers[1].name} {.spec.containers[1].imagePullPolicy} {.spec.containers[1].volumeMounts[0].readOnly}", "sidecar Always true")
	admin.refused("v1 Pod banned", "spec: {"+oneContainer+"}", `admission webhook "hook.example.com" denied the request: not that one`)
}

func TestAdmissionPolicyRefusesAndIsTypeChecked(t *testing.T) {
	admin := newAdmin(t)
	const kind = "admissionregistration.k8s.io/v1 ValidatingAdmissionPolicy"
	const templates = "matchConstraints: {resourceRules: [{operations: [CREATE], apiGroups: [''], apiVersions: [v1], resources: [podtemplates]}]}"
	admin.create("v1 ConfigMap rules", "data: {image: approved}")
	admin.create(kind+" images", "spec: {paramKind: {apiVersion: v1, kind: ConfigMap}, "+templates+
		", validations: [{expression: 'object.template.spec.containers.all(c, c.image == params.data.image)', message: wrong image}]}")
	admin.create(kind+"Binding images", "spec: {policyName: images, validationActions: [Deny], paramRef: {name: rules, parameterNotFoundAction: Deny}}")
	admin.awaitRefused("v1 PodTemplate bad", "template: {spec: {"+oneContainer+"}}", "denied request: wrong image")
	admin.create("v1 PodTemplate good", "template: {spec: {containers: [{name: c, image: approved}]}}")

	admin.create(kind+" typo", "spec: {"+templates+", validations: [{expression: 'object.tempate.spec.hostPID == true'}]}")
	admin.await(kind+" typo", "{.status.typeChecking.expressionWarnings[0].fieldRef}", "spec.validations[0].expression")
}

func TestAggregatedAPIIsCalledAsTheUser(t *testing.T) {
	admin := newAdmin(t)
	server := admin.serve(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case len(r.TLS.PeerCertificates) == 0 || r.TLS.PeerCertificates[0].CheckSignatureFrom(admin.cluster.Secrets.FrontProxy.Cert) != nil:
			http.Error(w, "not the front proxy", http.StatusUnauthorized)
		case r.URL.Path == "/apis/example.com/v1":
			sendJSON(w, metav1.APIResourceList{GroupVersion: "example.com/v1", APIResources: []metav1.APIResource{{Name: "tides", Kind: "Tide", Verbs: []string{"get"}}}})
		case r.URL.Path == "/apis/example.com/v1/tides/high":
			sendJSON(w, map[string]string{"apiVersion": "example.com/v1", "kind": "Tide", "for": r.Header.Get("X-Remote-User")})
		default:
			http.NotFound(w, r)
		}
	})
	remote := "groupPriorityMinimum: 100, versionPriority: 100, " + server.service + ", " + server.authority
	admin.create("apiregistration.k8s.io/v1 APIService v1.example.com", "spec: {group: example.com, version: v1, "+remote+"}")
	testenv.Eventually(t, "the API is available", func() error { _, err := admin.get("example.com/v1 Tide high"); return err })
	admin.want(must(admin.get("example.com/v1 Tide high"))(t), "{.for}", "kubernetes-admin")
	_, err := admin.as("jane").get("example.com/v1 Tide high")
	wantRefusal(t, err, `User "jane" cannot get resource "tides"`)

	const builtIn = "apiregistration.k8s.io/v1 APIService v1.apps"
	admin.await(builtIn, "{.spec.group}", "apps")
	admin.want(must(admin.patch(builtIn, "spec: {"+remote+"}"))(t), "{.spec.service}", "")
	admin.wantWarning("Coracle serves apps/v1 itself")
}

func TestAggregatedAPIsAreInOpenAPI(t *testing.T) {
	admin := newAdmin(t)
	const swagger = `{"swagger": "2.0", "info": {"title": "sea", "version": "1"},
		"paths": {"/apis/old.example.com/v1/tides": {"get": {"responses": {"200": {"description": "OK", "schema": {"$ref": "#/definitions/Tide"}}}}},
			"/apis/apps/v1/stray": {"get": {"responses": {"200": {"description": "OK", "schema": {"$ref": "#/definitions/Stray"}}}}}},
		"definitions": {"Tide": {"type": "object", "description": "ebbs and flows"}, "Stray": {"type": "object"}}}`
	for group, documents := range map[string]map[string]string{
		"old":    {"/openapi/v2": swagger},
		"new":    {"/openapi/v3/apis/new.example.com/v1": `{"openapi": "3.0.0", "info": {"title": "waves", "version": "1"}, "paths": {}}`},
		"silent": {},
		"broken": {"/openapi/v2": "<html>"},
	} {
		version := group + ".example.com/v1"
		server := admin.serve(func(w http.ResponseWriter, r *http.Request) {
			switch {
			case r.URL.Path == "/apis/"+version:
				sendJSON(w, metav1.APIResourceList{GroupVersion: version})
			case documents[r.URL.Path] == "":
				http.NotFound(w, r)
			case len(r.TLS.PeerCertificates) == 0 || r.Header.Get("X-Remote-User") != "system:aggregator":
				http.Error(w, "not the aggregator", http.StatusUnauthorized)
			default:
				fmt.Fprint(w, documents[r.URL.Path])
			}
		})
		admin.create("apiregistration.k8s.io/v1 APIService v1."+group+".example.com",
			"spec: {group: "+group+".example.com, version: v1, groupPriorityMinimum: 100, versionPriority: 100, "+server.service+", "+server.authority+"}")
		testenv.Eventually(t, "the index names "+version, func() error {
			if index, err := admin.raw("/openapi/v3"); err != nil || !strings.Contains(string(index), version) {
				return fmt.Errorf("it does not (%v)", err)
			}
			return nil
		})
	}
	for path, want := range map[string]string{
		"v2": "ebbs and flows", "v3/apis/old.example.com/v1": `"schemas":{"Tide"`, "v3/apis/new.example.com/v1": "waves", "v3/apis/silent.example.com/v1": `"openapi"`,
	} {
		if text := string(must(admin.raw("/openapi/" + path))(t)); !strings.Contains(text, want) || strings.Contains(text, "Stray") {
			t.Errorf("/openapi/%s lacks %q, or has another API's path: %.300s", path, want, text)
		}
	}
	must(admin.Discovery().OpenAPISchema())(t)
	if _, err := admin.raw("/openapi/v3/apis/broken.example.com/v1"); err == nil {
		t.Error("a document that is not JSON was passed on")
	}
}
