package textfile

import (
	"slices"

	"go.yaml.in/yaml/v3"
)

// resolve spells out the aliases and merge keys of a node that has been measured.
// An anchor comes before its aliases, so what they copy is resolved already.
func resolve(node *yaml.Node) {
	node.Anchor = ""
	for i, inner := range node.Content {
		if inner.Kind == yaml.AliasNode {
			node.Content[i] = clone(inner.Alias)
		} else {
			resolve(inner)
		}
	}
	for i := 0; node.Kind == yaml.MappingNode && i < len(node.Content); i += 2 {
		if isMerge(node.Content[i]) {
			merge(node, i)
			break
		}
	}
}

// clone has no comments, which stay where they were written.
func clone(node *yaml.Node) *yaml.Node {
	copied := &yaml.Node{Kind: node.Kind, Style: node.Style, Tag: node.Tag, Value: node.Value, Line: node.Line, Column: node.Column}
	for _, inner := range node.Content {
		copied.Content = append(copied.Content, clone(inner))
	}
	return copied
}

// merge replaces the merge key at an index. The mapping's own keys win, and then those of the earlier source.
func merge(mapping *yaml.Node, index int) {
	taken := map[string]bool{}
	for pair := range slices.Chunk(mapping.Content, 2) {
		taken[pair[0].Value] = true
	}
	var added []*yaml.Node
	for _, from := range merged(mapping.Content[index+1]) {
		for pair := range slices.Chunk(from.Content, 2) {
			if !taken[pair[0].Value] {
				taken[pair[0].Value], added = true, append(added, pair...)
			}
		}
	}
	mapping.Content = slices.Replace(mapping.Content, index, index+2, added...)
}

func isMerge(key *yaml.Node) bool { return key.Value == "<<" && key.Tag == "!!merge" }

// merged lists the sources in a merge key's value.
func merged(value *yaml.Node) []*yaml.Node {
	if value = target(value); value.Kind == yaml.SequenceNode {
		return value.Content
	}
	return []*yaml.Node{value}
}

func target(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}
