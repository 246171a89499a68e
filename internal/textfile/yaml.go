package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Documents parses YAML or JSON, and leaves out the documents that are empty.
// An error starts with the line, where the parser knows it.
func Documents(text []byte) ([]*yaml.Node, error) {
	var documents []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, errors.New(strings.TrimPrefix(err.Error(), "yaml: ") + pastingFault(text))
		}
		if len(document.Content) > 0 && document.Content[0].ShortTag() != "!!null" {
			documents = append(documents, &document)
		}
	}
}

// pastingFault names what copying from a page or an editor leaves behind, and the parser's errors do not mention.
func pastingFault(text []byte) string {
	for i, line := range strings.Split(string(text), "\n") {
		var fault string
		switch {
		case strings.HasPrefix(line, "```"):
			fault = "is a Markdown fence; remove it"
		case strings.HasPrefix(strings.TrimLeft(line, " "), "\t"):
			fault = "is indented with a tab; use spaces"
		case strings.Contains(line, "\u00a0"):
			fault = "has a no-break space; type a plain one"
		default:
			continue
		}
		return fmt.Sprintf(" (line %d %s)", i+1, fault)
	}
	return ""
}
