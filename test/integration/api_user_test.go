package integration

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/util/jsonpath"
	"sigs.k8s.io/yaml"

	"github.com/coracle/coracle/internal/pki"
	"github.com/coracle/coracle/internal/testenv"
)

// apiUser sends manifests to one namespace, as someone.
type apiUser struct {
	kubernetes.Interface
	t         *testing.T
	cluster   *cluster
	namespace string
	dynamic   dynamic.Interface
	mapper    *restmapper.DeferredDiscoveryRESTMapper

	mu       sync.Mutex
	warnings []string
}

// newAdmin is the administrator of a new cluster, in a new namespace.
func newAdmin(t *testing.T) *apiUser {
	t.Parallel()
	c := startCluster(t)
	return (&apiUser{t: t, cluster: c, namespace: c.namespace(t)}).with(c.Config)
}

func (u *apiUser) with(config *rest.Config) *apiUser {
	other := &apiUser{t: u.t, cluster: u.cluster, namespace: u.namespace}
	config = rest.CopyConfig(config)
	config.WarningHandler = other
	other.Interface = must(kubernetes.NewForConfig(config))(u.t)
	other.dynamic = must(dynamic.NewForConfig(config))(u.t)
	other.mapper = restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(u.cluster.Discovery()))
	return other
}

func (u *apiUser) as(name string, groups ...string) *apiUser {
	return u.with(u.cluster.configFor(u.t, pki.Identity{User: name, Groups: groups}))
}

func (u *apiUser) withToken(token string) *apiUser {
	config := rest.AnonymousClientConfig(u.cluster.Config)
	config.BearerToken = token
	return u.with(config)
}

func (u *apiUser) HandleWarningHeader(_ int, _, text string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.warnings = append(u.warnings, text)
}

func (u *apiUser) wantWarning(part string) {
	u.t.Helper()
	u.mu.Lock()
	defer u.mu.Unlock()
	if !slices.ContainsFunc(u.warnings, func(text string) bool { return strings.Contains(text, part) }) {
		u.t.Errorf("no warning has %q: %q", part, u.warnings)
	}
}

// parse reads "APIVERSION KIND NAME" and the YAML of the object's other fields.
func (u *apiUser) parse(id, body string) (dynamic.ResourceInterface, *unstructured.Unstructured) {
	u.t.Helper()
	obj := &unstructured.Unstructured{}
	check(u.t, yaml.Unmarshal([]byte("{"+body+"}"), &obj.Object))
	words := strings.Fields(id)
	obj.SetAPIVersion(words[0])
	obj.SetKind(words[1])
	obj.SetName(words[2])
	var mapping *meta.RESTMapping
	testenv.Eventually(u.t, "discovery lists "+id, func() (err error) {
		if mapping, err = u.mapper.RESTMapping(obj.GroupVersionKind().GroupKind(), obj.GroupVersionKind().Version); err != nil {
			u.mapper.Reset()
		}
		return err
	})
	if mapping.Scope == meta.RESTScopeRoot {
		return u.dynamic.Resource(mapping.Resource), obj
	}
	return u.dynamic.Resource(mapping.Resource).Namespace(u.namespace), obj
}

func (u *apiUser) try(id, body string) (*unstructured.Unstructured, error) {
	u.t.Helper()
	client, obj := u.parse(id, body)
	return client.Create(u.t.Context(), obj, metav1.CreateOptions{FieldValidation: metav1.FieldValidationStrict})
}

func (u *apiUser) create(id, body string) *unstructured.Unstructured {
	u.t.Helper()
	return must(u.try(id, body))(u.t)
}

func (u *apiUser) refused(id, body, message string) {
	u.t.Helper()
	_, err := u.try(id, body)
	wantRefusal(u.t, err, message)
}

// awaitRefused is for a message that depends on a cache which may lag. The object must never be accepted.
func (u *apiUser) awaitRefused(id, body, message string) {
	u.t.Helper()
	testenv.Eventually(u.t, id+" is refused", func() error {
		_, err := u.try(id, body)
		if err == nil {
			u.t.Fatalf("%s was accepted", id)
		}
		return refusal(err, message)
	})
}

func (u *apiUser) apply(manager, id, body string, subresource ...string) (*unstructured.Unstructured, error) {
	u.t.Helper()
	client, obj := u.parse(id, body)
	return client.Apply(u.t.Context(), obj.GetName(), obj, metav1.ApplyOptions{FieldManager: manager}, subresource...)
}

func (u *apiUser) patch(id, body string, subresource ...string) (*unstructured.Unstructured, error) {
	u.t.Helper()
	client, obj := u.parse(id, body)
	return client.Patch(u.t.Context(), obj.GetName(), "application/merge-patch+json", must(obj.MarshalJSON())(u.t), metav1.PatchOptions{}, subresource...)
}

func (u *apiUser) get(id string) (*unstructured.Unstructured, error) {
	u.t.Helper()
	client, obj := u.parse(id, "")
	return client.Get(u.t.Context(), obj.GetName(), metav1.GetOptions{})
}

func (u *apiUser) delete(id string) error {
	u.t.Helper()
	client, obj := u.parse(id, "")
	return client.Delete(u.t.Context(), obj.GetName(), metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))})
}

// await waits until a JSONPath template gives want for an object.
func (u *apiUser) await(id, template, want string) {
	u.t.Helper()
	testenv.Eventually(u.t, id+" has "+template, func() error {
		obj, err := u.get(id)
		if err == nil && u.read(obj, template) != want {
			return fmt.Errorf("it is %q, not %q", u.read(obj, template), want)
		}
		return err
	})
}

func (u *apiUser) awaitGone(id string) {
	u.t.Helper()
	testenv.Eventually(u.t, id+" is gone", func() error {
		_, err := u.get(id)
		return refusal(err, "not found")
	})
}

func (u *apiUser) read(obj *unstructured.Unstructured, template string) string {
	u.t.Helper()
	path, text := jsonpath.New("").AllowMissingKeys(true), &strings.Builder{}
	check(u.t, path.Parse(template))
	check(u.t, path.Execute(text, obj.Object))
	return text.String()
}

func (u *apiUser) want(obj *unstructured.Unstructured, template, want string) {
	u.t.Helper()
	if got := u.read(obj, template); got != want {
		u.t.Errorf("%s of %s is %q, want %q", template, obj.GetName(), got, want)
	}
}

func refusal(err error, message string) error {
	if err == nil || !strings.Contains(err.Error(), message) {
		return fmt.Errorf("got error %v, want one with %q", err, message)
	}
	return nil
}

func wantRefusal(t testing.TB, err error, message string) {
	t.Helper()
	if err := refusal(err, message); err != nil {
		t.Error(err)
	}
}

// oneContainer is the least that a pod's spec needs.
const oneContainer = "containers: [{name: c, image: none}]"
