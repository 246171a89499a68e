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
func edit(path string, addsKey bool, change func(root *yaml.Node) bool) error {
	path = followLinks(path)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	lock, err := filelock.Wait(context.Background(), filepath.Dir(path), func() {})
	if err != nil {
		return err
	}
	defer lock.Close()
	text, mode, err := read(path)
	if err != nil {
		return err
	}
	if text, err = rewrite(text, change); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	} else if text == nil {
		return nil
	}
	// A file that all can read is so by a careless umask, and one that only a group can by choice.
	if mode&0o007 != 0 && addsKey {
		mode &^= 0o077
	}
	return keepingOwner(path, func() error { return atomicfile.Write(path, text, mode) })
}

// rewrite returns nil if nothing changes. It keeps the user's anchors unless the change would reach
// through one to something else, or miss what one stands for. Then they are spelled out.
func rewrite(text []byte, change func(root *yaml.Node) bool) ([]byte, error) {
	plain, err := parse(text)
	if err != nil || !change(plain.Content[0]) {
		return nil, err
	}
	if written, _ := textfile.AsWritten(text); len(written) == 1 { // parse has seen any error
		change(written[0].Content[0])
		if kept, err := encode(written[0]); err == nil && means(kept, plain) {
			return kept, nil
		}
	}
	return encode(plain)
}

func means(text []byte, want *yaml.Node) bool {
	got, err := parse(text)
	if err != nil {
		return false
	}
	gotJSON, gotErr := textfile.JSON(got)
	wantJSON, wantErr := textfile.JSON(want)
	return gotErr == nil && wantErr == nil && bytes.Equal(gotJSON, wantJSON)
}

func encode(document *yaml.Node) ([]byte, error) {
	restyle(document, document.Content[0].Style == yaml.FlowStyle)
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	err := errors.Join(encoder.Encode(document), encoder.Close())
	return out.Bytes(), err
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

// read takes a missing file for an empty one.
func read(path string) ([]byte, fs.FileMode, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, 0o600, nil
	case err != nil:
		return nil, 0, err
	case !info.Mode().IsRegular():
		return nil, 0, fmt.Errorf("%s is not a regular file", path)
	}
	text, err := textfile.Read(path)
	return text, info.Mode().Perm(), err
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
	if root.Kind != yaml.MappingNode {
		return nil, fmt.Errorf("line %d: it is not a kubeconfig, which has keys such as clusters and contexts", root.Line)
	}
	if kind := get(root, "kind"); kind != nil && kind.Value != "Config" {
		return nil, fmt.Errorf("line %d: it is not a kubeconfig: its kind is %.60q, not Config", kind.Line, kind.Value)
	}
	for _, section := range sections {
		if list := get(root, section); list != nil && list.Kind != yaml.SequenceNode && list.ShortTag() != "!!null" {
			return nil, fmt.Errorf("line %d: %s is not a list", list.Line, section)
		}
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

// restyle keeps the encoder from printing a merge key's tag. With unfold, it also
// turns one long {...} into the block style that kubectl would save it in.
func restyle(node *yaml.Node, unfold bool) {
	if node.Tag == "!!merge" {
		node.Tag = ""
	}
	if unfold {
		node.Style &^= yaml.FlowStyle
	}
	for _, child := range node.Content {
		restyle(child, unfold)
	}
}
