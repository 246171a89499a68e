package manifest

import (
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// walk follows a path such as spec.containers[0].name as far as it goes. A list
// with no index in the path stands for its first item that has the rest. It
// returns the node, or nil if the path leads nowhere, and the last line that it reached.
func walk(node *yaml.Node, line int, path []string) (*yaml.Node, int) {
	if len(path) == 0 {
		return node, line
	}
	index, err := strconv.Atoi(path[0])
	for i, inner := range node.Content {
		switch {
		case node.Kind == yaml.MappingNode && i%2 == 0 && inner.Value == path[0]:
			return walk(node.Content[i+1], inner.Line, path[1:])
		case node.Kind == yaml.SequenceNode && err == nil && i == index:
			return walk(inner, inner.Line, path[1:])
		case node.Kind == yaml.SequenceNode && err != nil:
			if found, line := walk(inner, inner.Line, path); found != nil {
				return found, line
			}
		}
	}
	return nil, line
}

func split(path string) []string {
	return strings.FieldsFunc(path, func(r rune) bool { return strings.ContainsRune(".[]", r) })
}

func child(node *yaml.Node, path string) *yaml.Node {
	found, _ := walk(node, node.Line, split(path))
	return found
}

func lineOf(node *yaml.Node, path string) int {
	_, line := walk(node, node.Line, split(path))
	return line
}

func scalar(node *yaml.Node, path string) string {
	if found := child(node, path); found != nil && found.ShortTag() != "!!null" {
		return found.Value
	}
	return ""
}
