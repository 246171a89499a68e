package kubeconfig

import (
	"bytes"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/coracle/coracle/internal/textfile/savedas"
)

func TestEveryWayToSaveAKubeconfigIsReadAndMergedInto(t *testing.T) {
	for form, data := range savedas.YAML(t, users) {
		path := savedas.File(t, data)
		for _, step := range []func() error{func() error { return nil }, func() error { return Add(path, entry) }} {
			check(t, step())
			config, err := NewLoader(path).Load()
			check(t, err)
			if prod := config.Clusters["prod"]; prod == nil || prod.CertificateAuthority != filepath.Join(filepath.Dir(path), "relative", "ca.crt") ||
				config.AuthInfos["me"].Token != "0123" {
				t.Fatalf("%s: got %+v", form, config)
			}
		}
		if config, err := clientcmd.BuildConfigFromFlags("", path); err != nil || config.Host != entry.Server {
			t.Errorf("%s: kubectl reads %v, %v", form, config, err)
		}
	}
}

func TestSeveralFilesMergeAsInKubectl(t *testing.T) {
	other := strings.NewReplacer("prod.invalid", "other.invalid", `""`, "prod", "name: me", "name: you").Replace(users)
	paths := []string{fileWith(t, ""), fileWith(t, users), filepath.Join(t.TempDir(), "missing"), fileWith(t, other), fileWith(t, "current-context: late")}
	t.Setenv("KUBECONFIG", strings.Join(paths, string(os.PathListSeparator)))
	got, err := NewLoader("").Load()
	check(t, err)
	want, err := NewLoader("").ClientConfigLoadingRules.Load()
	check(t, err)
	if !bytes.Equal(saved(t, got), saved(t, want)) || got.CurrentContext != "prod" || len(got.AuthInfos) != 2 {
		t.Errorf("got:\n%s\nwant:\n%s", saved(t, got), saved(t, want))
	}
	if _, err := NewLoader(paths[2]).Load(); !os.IsNotExist(err) {
		t.Errorf("a file that was named and is missing gave %v", err)
	}
}

func TestAKubeconfigThatLeadsNowhereSaysWhy(t *testing.T) {
	const current = "current-context: a\ncontexts: [{name: a, context: {cluster: b}}]\n"
	for text, want := range map[string]string{
		"":      "there is no context in",
		users:   "no context is current",
		current: `the context "a" names the cluster "b", which is not in`,
	} {
		t.Setenv("KUBERNETES_SERVICE_HOST", "") // or a test in a pod would fall back on that cluster
		loader := NewLoader(fileWith(t, text))
		_, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(loader, &clientcmd.ConfigOverrides{}).ClientConfig()
		if why := loader.WhyEmpty(""); !clientcmd.IsEmptyConfig(err) || !strings.Contains(why.Error(), want) {
			t.Errorf("%q: client-go says %v, and we say %v; want %q", text, err, why, want)
		}
	}
}

func saved(t *testing.T, config *api.Config) []byte {
	data, err := clientcmd.Write(*config)
	check(t, err)
	return data
}

var anchored = map[string]bool{ // whether the anchor can stay
	"users:\n- {name: a, user: &u {token: t}}\n- {name: b, user: {<<: *u}}\n":                                       true,
	"current-context: &name prod\ncontexts:\n- {name: *name, context: {cluster: *name}}\n":                          false,
	"clusters:\n- {name: coracle-a, cluster: &old {server: 'https://old.invalid'}}\n- {name: b, cluster: *old}\n":   false,
	"shared: &all {users: [{name: me, user: {token: t}}]}\n<<: *all\n":                                              false,
	"shared: &list [{name: me, user: {token: t}}]\nusers: *list\n":                                                  false,
	"current-context: &c coracle-a\ncontexts:\n- {name: *c, context: {}}\n- {name: mine, context: {cluster: *c}}\n": false,
}

func TestAnchorsStayUnlessTheyWouldChangeSomethingElse(t *testing.T) {
	for text, stays := range anchored {
		got, ok := changesOnlyItsOwn(t, text)
		if !ok || strings.Contains(got, "&") != stays || strings.Contains(got, "!!") {
			t.Errorf("%q became:\n%s", text, got)
		}
	}
}

// changesOnlyItsOwn adds an entry and removes it, with client-go as the judge. ok is false if either refuses the text.
func changesOnlyItsOwn(t *testing.T, text string) (added string, ok bool) {
	others := func(text string) *api.Config {
		config, err := decode([]byte(text))
		if err != nil {
			return nil
		}
		delete(config.Clusters, entry.Name)
		delete(config.Contexts, entry.Name)
		delete(config.AuthInfos, entry.Name)
		config.CurrentContext = ""
		return config
	}
	before, path := others(text), fileWith(t, text)
	if before == nil || Add(path, entry) != nil {
		return "", false
	}
	added = contents(t, path)
	if config, err := clientcmd.Load([]byte(added)); err != nil || config.CurrentContext != entry.Name {
		t.Errorf("client-go cannot use what %q became: %v\n%s", text, err, added)
	}
	removedFirst := fileWith(t, text)
	check(t, Remove(removedFirst, entry.Name))
	check(t, Remove(path, entry.Name))
	for _, after := range []string{added, contents(t, path), contents(t, removedFirst)} {
		if !reflect.DeepEqual(others(after), before) {
			t.Errorf("the other entries of %q changed:\n%s", text, after)
		}
	}
	return added, true
}

func FuzzMerge(f *testing.F) {
	f.Add(users)
	for text := range anchored {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) { changesOnlyItsOwn(t, savedas.Decoded(text)) })
}

func TestAFileThatAllCanReadBecomesPrivateWithTheKey(t *testing.T) {
	path := fileWith(t, users)
	check(t, os.Chmod(path, 0o644))
	check(t, Add(path, entry))
	if info, err := os.Stat(path); err != nil || info.Mode() != 0o600 {
		t.Errorf("the mode is %v, %v", info.Mode(), err)
	}
}
