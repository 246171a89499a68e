package settings

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"

	"github.com/coracle/coracle/internal/atomicfile"
	"github.com/coracle/coracle/internal/textfile"
)

// Files are those of a real node that settings are kept in or refer to.
type Files struct {
	// State is the agent's own directory, and Root the node's directory tree.
	State, Root string
}

func (f Files) lastGood() string { return filepath.Join(f.State, "settings.json") }

// LastGood returns what Keep was last given, so that a node can start without the API.
func (f Files) LastGood() (documents []Document, err error) {
	data, err := os.ReadFile(f.lastGood())
	if err == nil {
		err = json.Unmarshal(data, &documents)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("read the last good settings from %s: %w", f.lastGood(), err)
	}
	return documents, nil
}

// Keep stores the documents that are in force, and the node's copy of OpenShift's.
func (f Files) Keep(documents []Document) error {
	for _, document := range documents {
		if document.Namespace != OpenShiftNamespace {
			continue
		}
		path, err := securejoin.SecureJoin(f.Root, OpenShiftCopy) // pods can leave links in the node's tree
		if err == nil {
			err = errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), atomicfile.Write(path, document.Text, 0o644))
		}
		if err != nil {
			return fmt.Errorf("write the node's %s: %w", OpenShiftCopy, err)
		}
	}
	data, err := json.Marshal(documents)
	if err != nil {
		return err
	}
	return atomicfile.Write(f.lastGood(), data, 0o600)
}

// Resolver is the content of a resolv.conf.
type Resolver struct{ Servers, Searches, Options []string }

// Resolver reads the file that resolvConf names. It is nil if that is the node's own.
func (f Files) Resolver(s *Settings) (*Resolver, error) {
	if s.ResolvConf == "" || s.ResolvConf == "/etc/resolv.conf" {
		return nil, nil
	}
	r, err := f.ReadResolver(s.ResolvConf)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", s.name(&s.ResolvConf), err)
	}
	return r, nil
}

// ReadResolver reads a resolv.conf of the node.
func (f Files) ReadResolver(nodePath string) (*Resolver, error) {
	text, err := f.read(nodePath)
	if err != nil {
		return nil, err
	}
	r := new(Resolver)
	for line := range strings.Lines(string(text)) {
		words := strings.Fields(line[:strings.IndexAny(line+"#", "#;")])
		if len(words) < 2 {
			continue
		}
		switch words[0] {
		case "nameserver":
			r.Servers = append(r.Servers, words[1])
		case "search":
			r.Searches = words[1:]
		case "options":
			r.Options = append(r.Options, words[1:]...)
		}
	}
	return r, nil
}

func (f Files) read(nodePath string) ([]byte, error) {
	path, err := securejoin.SecureJoin(f.Root, nodePath)
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() { // opening a pipe would never end
		return nil, fmt.Errorf("the node has no file %s", nodePath)
	}
	return textfile.Read(path)
}
