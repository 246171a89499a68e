package settings

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/coracle/coracle/internal/textfile"
)

// entry is a key of a YAML mapping and its value.
type entry struct {
	key   string
	line  int
	value *yaml.Node
}

func (e entry) fail(err error) error { return fmt.Errorf("line %d: %.60s: %w", e.line, e.key, err) }

// readMapping returns the entries of a file that holds one mapping, or nothing.
func readMapping(data []byte) (top []entry, err error) {
	if data, err = textfile.Decode(data); err != nil {
		return nil, err
	}
	documents, err := textfile.Documents(data)
	switch {
	case len(documents) == 0:
		return nil, err
	case len(documents) > 1:
		return nil, fmt.Errorf("line %d: a second YAML document begins; put all settings in one", documents[1].Content[0].Line)
	}
	root := documents[0].Content[0]
	if top, err = entries(root); err != nil {
		return nil, fmt.Errorf("line %d: %w", root.Line, err)
	}
	return top, nil
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null" }

func entries(node *yaml.Node) (found []entry, err error) {
	if isNull(node) {
		return nil, nil
	}
	if node.Kind != yaml.MappingNode {
		return nil, errors.New("want lines of the form `key: value`")
	}
	for pair := range slices.Chunk(node.Content, 2) {
		found = append(found, entry{key: pair[0].Value, line: pair[0].Line, value: pair[1]})
	}
	return found, nil
}

// yamlInput is a value in a KubeletConfiguration.
type yamlInput struct{ node *yaml.Node }

func (in yamlInput) text() (string, error) {
	if in.node.Kind != yaml.ScalarNode {
		return "", errors.New("want a single value")
	}
	if isNull(in.node) {
		return "", nil
	}
	return strings.TrimSpace(in.node.Value), nil
}

func (in yamlInput) list() (items []string, err error) {
	if in.node.Kind != yaml.SequenceNode && !isNull(in.node) {
		return nil, errors.New(`want a list of strings, such as ["10"]`)
	}
	for _, node := range in.node.Content {
		item, err := yamlInput{node}.text()
		if err != nil {
			return nil, fmt.Errorf("in its list: %w", err)
		}
		items = append(items, item)
	}
	return items, nil
}

func (in yamlInput) pairs() (map[string]string, error) {
	found, err := entries(in.node)
	pairs := map[string]string{}
	for _, e := range found {
		if pairs[e.key], err = (yamlInput{e.value}).text(); err != nil {
			return nil, fmt.Errorf("%.60s: %w", e.key, err)
		}
	}
	return pairs, err
}
