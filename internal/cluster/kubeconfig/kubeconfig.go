// Package kubeconfig reads kubeconfigs, adds a cluster's context to one, and takes it out again.
//
// It edits the YAML tree rather than going through client-go's types, which
// would drop the user's comments, order and unknown fields.
package kubeconfig

import (
	"encoding/base64"
	"os"
	"path/filepath"
	"slices"

	"go.yaml.in/yaml/v3"
)

// Entry is how an administrator reaches one cluster. The context, the cluster
// and the user all have its name.
type Entry struct {
	Name          string
	Server        string
	CA, Cert, Key []byte
}

var sections = []string{"clusters", "contexts", "users"}

// Paths lists the files that kubectl reads.
func Paths() []string {
	paths := slices.DeleteFunc(filepath.SplitList(os.Getenv("KUBECONFIG")), func(path string) bool { return path == "" })
	if home, err := os.UserHomeDir(); len(paths) == 0 && err == nil {
		return []string{filepath.Join(home, ".kube", "config")}
	}
	for i, path := range paths {
		if absolute, err := filepath.Abs(path); err == nil {
			paths[i] = absolute
		}
	}
	return paths
}

// Target picks the file that a new context goes in: the first that exists,
// whose settings win, or else the last. paths must not be empty.
func Target(paths []string) string {
	for _, path := range paths {
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	return paths[len(paths)-1]
}

// Add puts the entry in the file and makes it the current context. A namespace
// that the user set on the context stays. A file that every user could read becomes private.
func Add(path string, entry Entry) error {
	inBase64 := base64.StdEncoding.EncodeToString
	return edit(path, true, func(root *yaml.Node) bool {
		set(root, "apiVersion", text("v1"))
		set(root, "kind", text("Config"))
		set(item(root, "clusters", entry.Name), "cluster", mapping("server", entry.Server, "certificate-authority-data", inBase64(entry.CA)))
		context := item(root, "contexts", entry.Name)
		settings := mapping("cluster", entry.Name, "user", entry.Name)
		if namespace := get(get(context, "context"), "namespace"); namespace != nil {
			set(settings, "namespace", namespace)
		}
		set(context, "context", settings)
		set(root, "current-context", text(entry.Name))
		setUser(root, entry)
		return true
	})
}

// Remove takes the entry with this name out of the file, if it is there.
func Remove(path, name string) error {
	if info, err := os.Stat(path); os.IsNotExist(err) || err == nil && !info.Mode().IsRegular() {
		return nil
	}
	return edit(path, false, func(root *yaml.Node) (changed bool) {
		for _, section := range sections {
			if list := get(root, section); list != nil {
				before := len(list.Content)
				list.Content = slices.DeleteFunc(list.Content, named(name))
				changed = changed || len(list.Content) != before
			}
		}
		if current := get(root, "current-context"); current != nil && current.Value == name {
			set(root, "current-context", text(""))
			changed = true
		}
		return changed
	})
}

// item finds or adds the item with this name in a section.
func item(root *yaml.Node, section, name string) *yaml.Node {
	list := get(root, section)
	if list == nil || len(list.Content) == 0 {
		set(root, section, &yaml.Node{Kind: yaml.SequenceNode})
		list = get(root, section)
	}
	if i := slices.IndexFunc(list.Content, named(name)); i >= 0 {
		return list.Content[i]
	}
	added := mapping("name", name)
	list.Content = append(list.Content, added)
	return added
}

func named(name string) func(*yaml.Node) bool {
	return func(item *yaml.Node) bool {
		value := get(item, "name")
		return value != nil && value.Value == name
	}
}

func get(mapping *yaml.Node, key string) *yaml.Node {
	if mapping == nil || mapping.Kind != yaml.MappingNode {
		return nil
	}
	for pair := range slices.Chunk(mapping.Content, 2) {
		if pair[0].Value == key {
			return pair[1]
		}
	}
	return nil
}

func set(mapping *yaml.Node, key string, value *yaml.Node) {
	old := get(mapping, key)
	if old == nil {
		mapping.Content = append(mapping.Content, text(key), value)
		return
	}
	value.LineComment, value.Anchor = old.LineComment, old.Anchor
	*old = *value
}

func text(value string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value}
}

func mapping(keysAndValues ...string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.MappingNode}
	for _, s := range keysAndValues {
		node.Content = append(node.Content, text(s))
	}
	return node
}
