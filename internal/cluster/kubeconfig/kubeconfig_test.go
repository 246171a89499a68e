package kubeconfig

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
)

var entry = Entry{Name: "coracle-a", Server: "https://127.0.0.1:1", CA: []byte("ca"), Cert: []byte("cert"), Key: []byte("key")}

const users = `# work clusters
apiVersion: v1
kind: Config
current-context: ""
novelty: kept
clusters:
- name: prod # careful
  cluster:
    server: https://prod.invalid
    certificate-authority: relative/ca.crt
contexts:
- name: prod
  context: {cluster: prod, user: me}
users:
- name: me
  user:
    token: "0123"
`

func fileWith(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "config")
	check(t, os.WriteFile(path, []byte(text), 0o640))
	return path
}

func contents(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	check(t, err)
	return string(data)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAddThenRemoveLeavesTheUsersFileAsItWas(t *testing.T) {
	real := fileWith(t, users)
	link := filepath.Join(t.TempDir(), "link")
	check(t, os.Symlink(real, link))
	check(t, Add(link, entry))
	check(t, Remove(link, entry.Name))
	if got := contents(t, real); got != users {
		t.Errorf("the file is now:\n%s", got)
	}
	if target, err := os.Readlink(link); err != nil || target != real {
		t.Errorf("the link is now %q, %v", target, err)
	}
	if info, err := os.Stat(real); err != nil || info.Mode() != 0o640 {
		t.Errorf("the mode is now %v, %v", info.Mode(), err)
	}
}

func TestAddGivesAContextThatClientGoReads(t *testing.T) {
	for _, text := range []string{
		"", "# only a comment\n", users, "\ufeff" + strings.ReplaceAll(users, "\n", "\r\n"),
		"kind: Config\nclusters: null\nusers: []\n", `{"kind": "Config", "users": [{"name": "me", "user": {"token": "0123"}}]}`,
	} {
		path := fileWith(t, text)
		check(t, Add(path, entry))
		config, err := clientcmd.BuildConfigFromFlags("", path)
		check(t, err)
		if config.Host != entry.Server || string(config.CAData)+string(config.CertData)+string(config.KeyData) != "cacertkey" {
			t.Errorf("%q became:\n%s", text, contents(t, path))
		}
		if strings.Contains(text, `"0123"`) != strings.Contains(contents(t, path), `"0123"`) {
			t.Errorf("%q lost its user:\n%s", text, contents(t, path))
		}
	}
}

func TestAddAgainKeepsTheNamespace(t *testing.T) {
	path := fileWith(t, "contexts: [{name: coracle-a, context: {cluster: old, namespace: shop}}]")
	check(t, Add(path, entry))
	config, err := clientcmd.LoadFromFile(path)
	check(t, err)
	if got := config.Contexts[entry.Name]; len(config.Contexts) != 1 || got.Namespace != "shop" || got.Cluster != entry.Name {
		t.Errorf("got:\n%s", contents(t, path))
	}
}

func TestAFileThatIsNotUnderstoodIsLeftAlone(t *testing.T) {
	for text, want := range map[string]string{
		"a: b\n  c: d\n": "line 2", "kind: Pod\n": `not a kubeconfig: its kind is "Pod"`, "users: me\n": "line 1: users is not a list", "a: 1\n---\nb: 2\n": "a second starts",
	} {
		path := fileWith(t, text)
		if err := Add(path, entry); err == nil || !strings.Contains(err.Error(), want) || contents(t, path) != text {
			t.Errorf("%q: got %v and %q, want %q", text, err, contents(t, path), want)
		}
	}
}

func TestConcurrentAddsAreAllKept(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "config")
	var adds sync.WaitGroup
	for i := range 8 {
		adds.Go(func() {
			if err := Add(path, Entry{Name: fmt.Sprint("c", i)}); err != nil {
				t.Error(err)
			}
		})
	}
	adds.Wait()
	config, err := clientcmd.LoadFromFile(path)
	check(t, err)
	if len(config.Contexts) != 8 {
		t.Errorf("got:\n%s", contents(t, path))
	}
}
