package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
	kubeyaml "sigs.k8s.io/yaml"
)

// Documents parses YAML or JSON, and leaves out the documents that are empty.
// Aliases and merge keys are replaced by what they stand for, and no key is
// repeated. An error starts with the line, where the parser knows it.
func Documents(text []byte) ([]*yaml.Node, error) {
	documents, err := AsWritten(text)
	for _, document := range documents {
		resolve(document)
	}
	return documents, err
}

// AsWritten is Documents with the anchors, aliases and merge keys left in, for a file that is to be saved again.
func AsWritten(text []byte) (documents []*yaml.Node, err error) {
	if err := checkEntries(text); err != nil {
		return nil, err
	}
	all, isJSON := parseJSON(text)
	if !isJSON {
		if all, err = parseYAML(text); err != nil {
			return nil, err
		}
	}
	var size measure
	for _, document := range all {
		if err := size.add(document, 0); err != nil {
			return nil, err
		}
		if len(document.Content) > 0 && document.Content[0].ShortTag() != "!!null" {
			documents = append(documents, document)
		}
	}
	return documents, nil
}

// JSON converts a part of one of Documents as kubectl would, which takes a bare yes for true.
func JSON(node *yaml.Node) ([]byte, error) {
	text, err := yaml.Marshal(node)
	if err != nil {
		return nil, err
	}
	return kubeyaml.YAMLToJSON(text)
}

func parseYAML(text []byte) (documents []*yaml.Node, err error) {
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		document := new(yaml.Node)
		switch err := decoder.Decode(document); {
		case errors.Is(err, io.EOF):
			return documents, nil
		case err != nil && strings.Contains(err.Error(), "exceeded max depth"): // the parser's own limit, far above ours
			return nil, errTooDeep
		case err != nil:
			return nil, errors.New(strings.TrimPrefix(err.Error(), "yaml: ") + pastingFault(text))
		}
		documents = append(documents, document)
	}
}

// pastingFault names what copying from a page or an editor leaves behind, and the parser's errors do not mention.
func pastingFault(text []byte) string {
	number := 0
	for line := range strings.Lines(string(text)) {
		number++
		var fault string
		switch {
		case strings.HasPrefix(line, "```"):
			fault = "is a Markdown fence; remove it"
		case strings.HasPrefix(strings.TrimLeft(line, " \t"), "//"):
			fault = "is a // comment; start comments with #"
		case strings.HasPrefix(strings.TrimLeft(line, " "), "\t"):
			fault = "is indented with a tab; use spaces"
		case strings.Contains(line, "\u00a0"):
			fault = "has a no-break space; type a plain one"
		default:
			continue
		}
		return fmt.Sprintf(" (line %d %s)", number, fault)
	}
	return ""
}
