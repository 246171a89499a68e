package integration

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/openapi3"

	"github.com/coracle/coracle/internal/testenv"
	"github.com/coracle/coracle/internal/version"
	"github.com/coracle/coracle/internal/view"
)

func (u *apiUser) raw(path string) ([]byte, error) {
	return u.Discovery().RESTClient().Get().AbsPath(path).DoRaw(u.t.Context())
}

func TestAPIDescribesItself(t *testing.T) {
	admin := newAdmin(t)
	anonymous := admin.withToken("")
	if info := must(anonymous.Discovery().ServerVersion())(t); info.GitVersion != version.Kubernetes || info.Minor != "34" {
		t.Errorf("version is %+v", info)
	}
	for _, path := range []string{"/healthz", "/livez", "/readyz"} {
		testenv.Eventually(t, path+" is ok", func() error { _, err := anonymous.raw(path); return err })
	}
	must(admin.as("jane").raw(view.SettingsPath))(t)
	_, err := anonymous.raw(view.SettingsPath)
	if !apierrors.IsForbidden(err) {
		t.Errorf("an anonymous read of the settings gives %v", err)
	}
	admin.want(must(admin.get("v1 ComponentStatus etcd-0"))(t), "{.conditions[0].status}", "True")

	legacy := must(discovery.NewDiscoveryClientForConfig(admin.cluster.Config))(t)
	legacy.UseLegacyDiscovery = true
	preferred := func(client discovery.DiscoveryInterface) (versions []string) {
		for _, group := range must(client.ServerGroups())(t).Groups {
			versions = append(versions, group.PreferredVersion.GroupVersion)
		}
		return versions
	}
	aggregated := preferred(admin.Discovery())
	if !slices.Contains(aggregated, "autoscaling/v2") || !slices.Equal(aggregated[:3], []string{"v1", "apiregistration.k8s.io/v1", "apps/v1"}) {
		t.Errorf("groups are %q", aggregated)
	}
	testenv.Eventually(t, "both kinds of discovery agree", func() error {
		if got := preferred(legacy); !slices.Equal(got, aggregated) {
			return fmt.Errorf("%q and %q", got, aggregated)
		}
		return nil
	})
}

func TestAPIPublishesASchemaForEveryGroup(t *testing.T) {
	admin := newAdmin(t)
	root := openapi3.NewRoot(admin.Discovery().OpenAPIV3())
	for _, version := range metav1.ExtractGroupVersions(must(admin.Discovery().ServerGroups())(t)) {
		text := string(must(json.Marshal(must(root.GVSpecAsMap(must(schema.ParseGroupVersion(version))(t)))(t)))(t))
		if !strings.Contains(text, "x-kubernetes-group-version-kind") || strings.Contains(text, "__internal") {
			t.Errorf("the schema of %s names no kind, or an internal one", version)
		}
	}
	for _, definition := range must(admin.Discovery().OpenAPISchema())(t).Definitions.AdditionalProperties {
		if definition.Name == "io.k8s.api.apps.v1.Deployment" {
			return
		}
	}
	t.Error("OpenAPI v2 has no Deployment")
}

func TestAPIPagesWatchesAndDeletesCollections(t *testing.T) {
	admin := newAdmin(t)
	secrets := admin.CoreV1().Secrets(admin.namespace)
	for i := range 5 {
		admin.create(fmt.Sprint("v1 Secret s", i), "")
	}
	first := must(secrets.List(t.Context(), metav1.ListOptions{Limit: 3}))(t)
	admin.create("v1 Secret z", "metadata: {finalizers: [example.com/hold]}")
	rest := must(secrets.List(t.Context(), metav1.ListOptions{Limit: 3, Continue: first.Continue}))(t)
	if len(first.Items) != 3 || len(rest.Items) != 2 || rest.Continue != "" {
		t.Errorf("pages of one snapshot have %d and %d items", len(first.Items), len(rest.Items))
	}

	stream := must(secrets.Watch(t.Context(), metav1.ListOptions{
		SendInitialEvents: new(true), AllowWatchBookmarks: true, ResourceVersionMatch: metav1.ResourceVersionMatchNotOlderThan,
	}))(t)
	defer stream.Stop()
	for i := range 7 {
		event := <-stream.ResultChan()
		if ended := event.Type == watch.Bookmark && event.Object.(*corev1.Secret).Annotations[metav1.InitialEventsAnnotationKey] == "true"; ended != (i == 6) {
			t.Fatalf("event %d of a streamed list is %v", i, event)
		}
	}

	check(t, secrets.DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	if left := must(secrets.List(t.Context(), metav1.ListOptions{}))(t).Items; len(left) != 1 || left[0].DeletionTimestamp == nil {
		t.Fatalf("only the Secret with a finalizer should be left: %v", left)
	}
	must(secrets.Patch(t.Context(), "z", types.JSONPatchType, []byte(`[{"op": "remove", "path": "/metadata/finalizers"}]`), metav1.PatchOptions{}))(t)
	admin.awaitGone("v1 Secret z")
}

func TestAPIMergesByKeyAndTracksOwners(t *testing.T) {
	admin := newAdmin(t)
	const id = "v1 PodTemplate shared"
	container := func(name, image string) string {
		return fmt.Sprintf("template: {spec: {containers: [{name: %s, image: %s, ports: [{containerPort: 80}]}]}}", name, image)
	}
	const images = "{.template.spec.containers[*].image}"
	must(admin.apply("first", id, container("a", "one")))(t)
	admin.want(must(admin.apply("second", id, container("b", "two")))(t), images, "one two")
	_, err := admin.apply("second", id, container("a", "three"))
	wantRefusal(t, err, `conflict with "first": .template.spec.containers[name="a"].image`)

	patch := []byte(`{"template": {"spec": {"containers": [{"name": "b", "image": "four"}]}}}`)
	for _, step := range []struct {
		dryRun []string
		want   string
	}{{[]string{metav1.DryRunAll}, "one two"}, {nil, "one four"}} {
		must(admin.CoreV1().PodTemplates(admin.namespace).Patch(t.Context(), "shared", types.StrategicMergePatchType, patch, metav1.PatchOptions{DryRun: step.dryRun}))(t)
		admin.want(must(admin.get(id))(t), images, step.want)
	}
}

func TestAPIRefusesBadBodies(t *testing.T) {
	admin := newAdmin(t)
	object := func(fields string) string {
		return `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "bad"}, ` + fields + "}"
	}
	for _, test := range []struct {
		body, message string
		code          int32
	}{
		{`{"apiVersion": "v1", `, "unexpected end of JSON input", http.StatusBadRequest},
		{object(`"data": {"a": 1}`), "ConfigMap.data of type string", http.StatusBadRequest},
		{object(`"datum": {}`), `unknown field "datum"`, http.StatusBadRequest},
		{object(`"data": {}, "data": {}`), `duplicate field "data"`, http.StatusBadRequest},
		{object(`"data": {"a": "` + strings.Repeat("x", 3<<20) + `"}`), "limit is 3145728", http.StatusRequestEntityTooLarge},
	} {
		err := admin.CoreV1().RESTClient().Post().Namespace(admin.namespace).Resource("configmaps").Param("fieldValidation", "Strict").
			SetHeader("Content-Type", "application/json").Body([]byte(test.body)).Do(t.Context()).Error()
		wantRefusal(t, err, test.message)
		if status, ok := err.(apierrors.APIStatus); !ok || status.Status().Code != test.code {
			t.Errorf("%s: want status %d, got %v", test.message, test.code, err)
		}
	}
	admin.awaitGone("v1 ConfigMap bad")
}

func TestAPIPutsBackSystemObjects(t *testing.T) {
	admin := newAdmin(t)
	admin.namespace = metav1.NamespaceDefault
	for id, field := range map[string][2]string{
		"v1 Service kubernetes":                        {"{.spec.clusterIP}", "10.96.0.1"},
		"discovery.k8s.io/v1 EndpointSlice kubernetes": {"{.endpoints[*].addresses[*]}:{.ports[*].port}", admin.cluster.Spec.InsideAPI().String()},
		"v1 ServiceAccount default":                    {"{.metadata.name}", "default"},
		"v1 ConfigMap kube-root-ca.crt":                {`{.data.ca\.crt}`, string(admin.cluster.Secrets.Cluster.PEM.Cert)},
		"v1 Namespace kube-node-lease":                 {"{.status.phase}", "Active"},
	} {
		check(t, admin.delete(id))
		admin.await(id, field[0], field[1])
	}
	wantRefusal(t, admin.delete("v1 Namespace kube-system"), "this namespace may not be deleted")

	const role = "rbac.authorization.k8s.io/v1 ClusterRole system:kube-dns"
	must(admin.patch(role, "rules: [{verbs: [list], apiGroups: [''], resources: [pods, endpoints, services]}]"))(t)
	admin.cluster.restart(t)
	admin.await(role, "{.rules[*].verbs[*]} {.rules[0].resources[0]}", "list watch watch pods")
}
