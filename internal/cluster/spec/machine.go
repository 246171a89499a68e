package spec

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/coracle/coracle/internal/stateformat"
)

// LocalVolumesPath is where a node has its local-path volumes.
const LocalVolumesPath = "/var/local-path-provisioner"

// Machine is how `join` was last run. What the cluster has granted is kept by package enrol, in the same directory.
type Machine struct {
	Format int `json:"format"`
	// Node has the name, labels and taints that the machine first joined with.
	Node Node `json:"node"`
	// TokenID tells a new token from the one that has been used.
	TokenID string `json:"tokenID"`
	// The rest is as in Cluster.
	Offline            bool                `json:"offline,omitempty"`
	InsecureRegistries []string            `json:"insecureRegistries,omitempty"`
	RegistryMirrors    map[string][]string `json:"registryMirrors,omitempty"`
}

// Machine is the directory of this machine as a node. It lies apart from the
// clusters, since a machine can be a server too, and is laid out like one with a single node.
func (h Home) Machine(cluster string) Dir { return Dir(filepath.Join(string(h), "joined", cluster)) }

// KeeperClaim is locked by a joined machine's keeper, which outlives `join`.
func (d Dir) KeeperClaim() string { return d.join("keeper.lock") }

// NetworkRecord says how a joined machine's network was before.
func (d Dir) NetworkRecord() string { return d.join("network.json") }

// MachineAliases says where a joined node has the machine's /proc and /sys, since it mounts its own over them.
func (n NodeDir) MachineAliases() map[string]string {
	return map[string]string{"/proc": filepath.Join(n.Run(), "machine", "proc"), "/sys": filepath.Join(n.Run(), "machine", "sys")}
}

func (d Dir) machineFile() string { return d.join("machine.json") }

// LoadMachine reads what SaveMachine stored. The error is fs.ErrNotExist if that is nothing.
func (d Dir) LoadMachine() (*Machine, error) {
	var m Machine
	data, err := os.ReadFile(d.machineFile())
	if err != nil {
		return nil, err
	}
	if err = json.Unmarshal(data, &m); m.Format > Format {
		return nil, stateformat.Newer(d.machineFile(), m.Format, Format)
	} else if err != nil {
		return nil, fmt.Errorf("%s is damaged: %w; delete it, and join makes it again", d.machineFile(), err)
	}
	return &m, nil
}

// SaveMachine stores how `join` was run.
func (d Dir) SaveMachine(m *Machine) error { return write(d.machineFile(), m) }
