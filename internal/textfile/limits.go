package textfile

import (
	"bytes"
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"
)

// The limits of one file. docs/limits.md states them.
const (
	// Limit is the size of the largest text that is read, after decompression.
	Limit = 16 << 20
	// MaxEntries bounds the lines of a file and the entries within them.
	MaxEntries = 500_000
	// MaxDepth bounds how lists and mappings nest.
	MaxDepth = 200
	// MaxKeys bounds one mapping, whose keys the YAML library compares in pairs.
	MaxKeys = 10_000
	// MaxAliased bounds the values that aliases add. Their text may come to Limit.
	MaxAliased = 100_000
)

var errTooDeep = fmt.Errorf("it nests deeper than the limit of %d levels", MaxDepth)

// checkEntries comes before the parser, which takes a hundred times the size of a short value to hold it.
func checkEntries(text []byte) error {
	entries := 0
	for line := range bytes.Lines(text) {
		if line = bytes.TrimSpace(line); len(line) == 0 {
			continue
		}
		if line[0] != '#' {
			entries++
		}
		for i, c := range line[:len(line)-1] {
			if spaced := line[i+1] == ' ' || line[i+1] == '\t'; c == ',' || c == '[' || c == '{' || i > 0 && spaced && (c == '-' || c == '?') {
				entries++
			}
		}
	}
	// YAML has three more ways to end a line.
	for _, end := range []string{"\u0085", "\u2028", "\u2029"} {
		entries += bytes.Count(text, []byte(end))
	}
	if entries > MaxEntries {
		return fmt.Errorf("it has more than the limit of %d lines and entries; split it", MaxEntries)
	}
	return nil
}

// measure holds a file's documents to the limits, as they will be once their aliases are expanded.
type measure struct {
	// following are the aliases that lead to the node in hand.
	following     []*yaml.Node
	values, bytes int
}

func (m *measure) add(node *yaml.Node, depth int) error {
	if len(m.following) > 0 {
		if m.values, m.bytes = m.values+1, m.bytes+len(node.Value); m.values > MaxAliased || m.bytes > Limit {
			return fmt.Errorf("line %d: its aliases expand past the limit of %d values or %d MiB", m.following[0].Line, MaxAliased, Limit>>20)
		}
	}
	switch node.Kind {
	case yaml.AliasNode:
		return m.follow(node, depth)
	case yaml.MappingNode, yaml.SequenceNode:
		if depth++; depth > MaxDepth {
			return fmt.Errorf("line %d: %w", node.Line, errTooDeep)
		}
	}
	if node.Kind == yaml.MappingNode {
		if err := checkKeys(node); err != nil {
			return err
		}
	}
	for _, inner := range node.Content {
		if err := m.add(inner, depth); err != nil {
			return err
		}
	}
	return nil
}

func (m *measure) follow(alias *yaml.Node, depth int) error {
	if slices.Contains(m.following, alias) {
		return fmt.Errorf("line %d: the anchor &%.60s contains itself", alias.Line, alias.Value)
	}
	m.following = append(m.following, alias)
	defer func() { m.following = m.following[:len(m.following)-1] }()
	return m.add(alias.Alias, depth)
}

func checkKeys(mapping *yaml.Node) error {
	if len(mapping.Content) > 2*MaxKeys {
		return fmt.Errorf("line %d: this mapping has more than the limit of %d keys", mapping.Line, MaxKeys)
	}
	lines := map[string]int{}
	for pair := range slices.Chunk(mapping.Content, 2) {
		key, line := target(pair[0]), pair[0].Line
		switch first, repeated := lines[key.Value]; {
		case key.Kind != yaml.ScalarNode:
			return fmt.Errorf("line %d: a key here is a list or a mapping; if it is a {{ template }}, render the file first", line)
		case repeated:
			return fmt.Errorf("line %d: %.60q is set on line %d already; keep one, or part two documents with ---", line, key.Value, first)
		case isMerge(key) && slices.ContainsFunc(merged(pair[1]), func(from *yaml.Node) bool { return target(from).Kind != yaml.MappingNode }):
			return fmt.Errorf("line %d: << takes a mapping, or a list of them", line)
		}
		lines[key.Value] = line
	}
	return nil
}
