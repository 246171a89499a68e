package kubeconfig

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"go.yaml.in/yaml/v3"

	"github.com/coracle/coracle/internal/atomicfile"
	"github.com/coracle/coracle/internal/filelock"
	"github.com/coracle/coracle/internal/textfile"
)

// edit rewrites the file if change says that it changed something. A file that
// cannot be understood is left as it is.
func edit(path string, change func(root *yaml.Node) bool) error {
	path = followLinks(path)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	lock, err := filelock.Wait(context.Background(), filepath.Dir(path), func() {})
	if err != nil {
		return err
	}
	defer lock.Close()
	document, mode, err := read(path)
	if err != nil {
		return err
	}
	if !change(document.Content[0]) {
		return nil
	}
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	if err := errors.Join(encoder.Encode(document), encoder.Close()); err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	return keepingOwner(path, func() error { return atomicfile.Write(path, out.Bytes(), mode) })
}

// followLinks finds the file behind a symbolic link, even one that does not exist yet.
func followLinks(path string) string {
	for range 40 {
		target, err := os.Readlink(path)
		if err != nil {
			break
		}
		if !filepath.IsAbs(target) {
			dir, _ := filepath.EvalSymlinks(filepath.Dir(path)) // it exists: a link in it was just read
			target = filepath.Join(dir, target)
		}
		path = target
	}
	return path
}

func read(path string) (*yaml.Node, fs.FileMode, error) {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		document, err := parse(nil)
		return document, 0o600, err
	} else if err != nil {
		return nil, 0, err
	}
	if !info.Mode().IsRegular() {
		return nil, 0, fmt.Errorf("%s is not a regular file", path)
	}
	data, err := textfile.Read(path)
	if err != nil {
		return nil, 0, err
	}
	document, err := parse(data)
	if err != nil {
		return nil, 0, fmt.Errorf("%s: %w", path, err)
	}
	return document, info.Mode().Perm(), nil
}

func parse(data []byte) (*yaml.Node, error) {
	documents, err := textfile.Documents(data)
	switch {
	case err != nil:
		return nil, err
	case len(documents) == 0:
		return &yaml.Node{Kind: yaml.DocumentNode, HeadComment: comments(data), Content: []*yaml.Node{mapping()}}, nil
	case len(documents) > 1:
		return nil, fmt.Errorf("line %d: a kubeconfig is one YAML document, and a second starts here", documents[1].Line)
	}
	root := documents[0].Content[0]
	if kind := get(root, "kind"); root.Kind != yaml.MappingNode || kind != nil && kind.Value != "Config" {
		return nil, errors.New("it is not a kubeconfig")
	}
	for _, section := range sections {
		if list := get(root, section); list != nil && list.Kind != yaml.SequenceNode && list.Tag != "!!null" {
			return nil, fmt.Errorf("line %d: %s is not a list", list.Line, section)
		}
	}
	if root.Style == yaml.FlowStyle {
		unfold(root)
	}
	return documents[0], nil
}

func comments(data []byte) string {
	var kept []byte
	for line := range bytes.Lines(data) {
		if bytes.HasPrefix(line, []byte("#")) {
			kept = append(kept, line...)
		}
	}
	return string(bytes.TrimSpace(kept))
}

// unfold turns JSON into the block style that kubectl would also save it in.
func unfold(node *yaml.Node) {
	node.Style &^= yaml.FlowStyle
	for _, child := range node.Content {
		unfold(child)
	}
}
