package spec

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"
)

// RemoveVolume deletes the directory that a node sees at nodePath, whether or
// not the node runs. For a shared volume the node's name does not matter. Pods
// can write to these trees, so no link is followed out of one.
func (d Dir) RemoveVolume(node, nodePath string) error {
	tree, inside, err := d.locate(node, path.Clean(nodePath))
	if err != nil || tree == "" {
		return err
	}
	root, err := os.OpenRoot(tree)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil {
		defer root.Close()
		err = root.RemoveAll(inside)
	}
	if err != nil {
		return fmt.Errorf("remove volume %s: %w", nodePath, err)
	}
	return nil
}

// locate finds the tree on this machine that holds a node's path. There is none
// for a node that is simulated or has been removed.
func (d Dir) locate(name, nodePath string) (tree, inside string, err error) {
	if inside, shared := strings.CutPrefix(nodePath, SharedVolumesPath+"/"); shared {
		return d.SharedVolumes(), inside, nil
	}
	cluster, err := d.Load()
	if err != nil {
		return "", "", err
	}
	node, local := cluster.Node(name)
	if !local {
		return "", "", nil
	}
	tree, inside = d.Node(name).Root(), strings.TrimPrefix(nodePath, "/")
	for _, mount := range node.Mounts {
		if rest, below := strings.CutPrefix(nodePath, path.Clean(mount.NodePath)+"/"); below && len(rest) < len(inside) && !mount.ReadOnly {
			tree, inside = mount.HostPath, rest
		}
	}
	return tree, inside, nil
}
