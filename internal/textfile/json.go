package textfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"go.yaml.in/yaml/v3"
)

// parseJSON reads a stream of JSON objects or lists, if that is what the text is. The YAML parser
// knows neither several in a row, as jq prints them, nor the escapes \/ and \ud83d\ude00.
func parseJSON(text []byte) (documents []*yaml.Node, ok bool) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var open []*yaml.Node
	for line, counted := 1, int64(0); ; counted = decoder.InputOffset() {
		token, err := decoder.Token()
		if err != nil {
			return documents, errors.Is(err, io.EOF) && len(open) == 0
		}
		line += bytes.Count(text[counted:decoder.InputOffset()], []byte("\n"))
		if token == json.Delim('}') || token == json.Delim(']') {
			open = open[:len(open)-1]
			continue
		}
		node := nodeOf(token)
		node.Line = line
		switch {
		case len(open) > 0:
			parent := open[len(open)-1]
			parent.Content = append(parent.Content, node)
		case node.Kind == yaml.ScalarNode:
			return nil, false
		default:
			documents = append(documents, &yaml.Node{Kind: yaml.DocumentNode, Line: line, Content: []*yaml.Node{node}})
		}
		if node.Kind != yaml.ScalarNode {
			open = append(open, node)
		}
	}
}

func nodeOf(token json.Token) *yaml.Node {
	switch token {
	case json.Delim('{'):
		return &yaml.Node{Kind: yaml.MappingNode}
	case json.Delim('['):
		return &yaml.Node{Kind: yaml.SequenceNode}
	case nil:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: "null"}
	}
	if text, ok := token.(string); ok {
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Style: yaml.DoubleQuotedStyle, Value: text}
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Value: fmt.Sprint(token)}
}
