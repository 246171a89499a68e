package coracletest_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/fstest"

	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/yaml"

	"github.com/coracle/coracle/coracletest"
)

// definition is testdata's, for another kind.
func definition(t *testing.T, kind string) string {
	text, err := os.ReadFile("testdata/crds/widgets.yaml")
	check(t, err)
	return strings.NewReplacer("Widget", kind, "widget", strings.ToLower(kind)).Replace(string(text))
}

func folder(t *testing.T, files map[string]string) string {
	dir, tree := filepath.Join(t.TempDir(), "내 CRD 폴더"), fstest.MapFS{}
	for name, text := range files {
		tree[name] = &fstest.MapFile{Data: []byte(text)}
	}
	check(t, os.CopyFS(dir, tree))
	return dir
}

func TestDefinitionsAreReadAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(definition(t, "Wide"))
	check(t, err)
	item, err := yaml.YAMLToJSON([]byte(definition(t, "Listed") + "status: {storedVersions: [v1]}\n"))
	check(t, err)
	item = bytes.Replace(item, []byte(`"metadata":{`), []byte(`"metadata":{"resourceVersion":"7",`), 1)
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	_, err = zipper.Write([]byte(definition(t, "Zipped")))
	check(t, errors.Join(err, zipper.Close()))
	c := coracletest.Start(t, coracletest.WithNodeCount(0), coracletest.WithCRDs(folder(t, map[string]string{
		"from notepad.YAML": "\ufeff" + strings.ReplaceAll(definition(t, "Dos")+"---\n---\n"+definition(t, "Second"), "\n", "\r\n"),
		"정의.yml":            utf16,
		"saved.json":        fmt.Sprintf(`{"apiVersion": "v1", "kind": "List", "items": [%s]}`, item),
		"bundle.yaml.gz":    zipped.String(),
		"patch.yaml":        "- {op: remove, path: /spec}\n",
		"empty.yaml":        "",
		"._bundle.yaml":     "\x00\x05\x16\x07",
		"README.md":         "{",
	})))
	for _, kind := range []string{"Dos", "Second", "Wide", "Listed", "Zipped"} {
		check(t, createCustom(t, c, "v1", kind, nil))
	}
}

func TestABadDefinitionIsNamedWithItsLine(t *testing.T) {
	t.Parallel()
	good := definition(t, "Widget")
	for want, text := range map[string]string{
		"crd.yaml: line 2":                       "kind: a\n\tb: c\n",
		"crd.yaml:3: the apiVersion of a":        strings.Replace(good, "k8s.io/v1", "k8s.io/v1beta1", 1),
		`unknown field "spec.scop"`:              good + "  scop: Cluster\n",
		`is not served: "WidgetList" is already`: good + strings.ReplaceAll(good, "widgets", "others"),
	} {
		dir := folder(t, map[string]string{"crd.yaml": text})
		in := runInner(t, func(t testing.TB) { coracletest.Start(t, coracletest.WithNodeCount(0), coracletest.WithCRDs(dir)) })
		if log := in.log.String(); !in.failed || !strings.Contains(log, want) || !strings.Contains(log, "crd.yaml") {
			t.Errorf("got %q, want a failure with %q", log, want)
		}
	}
}

func TestWebhooksCallTheTest(t *testing.T) {
	t.Parallel()
	c := coracletest.Start(t, coracletest.WithNodeCount(0), coracletest.WithCRDs("testdata/webhooks"), coracletest.WithWebhooks("testdata/webhooks"))
	calls := serveWebhooks(t, c.Webhook)
	check(t, createCustom(t, c, "v2", "Gadget", nil))
	if got := calls(); !slices.Equal(got, []string{"/convert", "/mutate", "/validate"}) {
		t.Errorf("the test's server was called at %v", got)
	}
}

// serveWebhooks allows and converts everything. Its result lists the paths that have been called.
func serveWebhooks(t testing.TB, at coracletest.WebhookServer) func() []string {
	var mu sync.Mutex
	var paths []string
	listener, err := net.Listen("tcp", net.JoinHostPort(at.Host, fmt.Sprint(at.Port)))
	check(t, err)
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		paths = append(paths, r.URL.Path)
		var review struct {
			APIVersion, Kind string
			Request          struct {
				UID, DesiredAPIVersion string
				Objects                []map[string]any
			}
		}
		_ = json.NewDecoder(r.Body).Decode(&review) // the cluster refuses an answer without the UID
		for _, object := range review.Request.Objects {
			object["apiVersion"] = review.Request.DesiredAPIVersion
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(map[string]any{"apiVersion": review.APIVersion, "kind": review.Kind, "response": map[string]any{
			"uid": review.Request.UID, "allowed": true, "convertedObjects": review.Request.Objects, "result": map[string]any{"status": "Success"},
		}})
	})}
	go func() {
		_ = server.ServeTLS(listener, filepath.Join(at.CertDir, "tls.crt"), filepath.Join(at.CertDir, "tls.key"))
	}()
	t.Cleanup(func() { _ = server.Close() })
	return func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Compact(slices.Sorted(slices.Values(paths)))
	}
}
