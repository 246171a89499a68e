package spec

import (
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
)

// Home is the directory that holds every cluster of a user, and their images.
type Home string

// FindHome returns $CORACLE_HOME, or Coracle's part of the XDG data directory.
func FindHome() (Home, error) {
	dir := os.Getenv("CORACLE_HOME")
	if dir == "" {
		data := os.Getenv("XDG_DATA_HOME")
		if !filepath.IsAbs(data) {
			user, err := os.UserHomeDir()
			if err != nil {
				return "", fmt.Errorf("find a place for Coracle's state: %w; set CORACLE_HOME", err)
			}
			data = filepath.Join(user, ".local", "share")
		}
		dir = filepath.Join(data, "coracle")
	}
	dir, err := filepath.Abs(dir)
	return Home(dir), err
}

// Images is the image store that all clusters share.
func (h Home) Images() string { return filepath.Join(string(h), "images") }

// Programs holds the latest copy of the program that clusters run from.
func (h Home) Programs() string { return filepath.Join(string(h), "programs") }

// Lock is held by the command that is changing the cluster with this name.
// It lies outside the cluster's directory, which `delete` removes under it.
func (h Home) Lock(name string) string { return filepath.Join(string(h), "locks", name) }

// Clusters holds one directory for each cluster.
func (h Home) Clusters() string { return filepath.Join(string(h), "clusters") }

// Cluster is the directory of the cluster with this name.
func (h Home) Cluster(name string) Dir { return Dir(filepath.Join(h.Clusters(), name)) }

// Dir is one cluster's directory.
type Dir string

func (d Dir) join(elem ...string) string {
	return filepath.Join(append([]string{string(d)}, elem...)...)
}

// Name is the cluster's name.
func (d Dir) Name() string { return filepath.Base(string(d)) }

// Home is the home that the cluster lies in.
func (d Dir) Home() Home { return Home(filepath.Dir(filepath.Dir(string(d)))) }

// Description is the file that Load reads.
func (d Dir) Description() string { return d.join("cluster.json") }

// Etcd holds the API's objects.
func (d Dir) Etcd() string { return d.join("etcd") }

// EtcdFormat is where the object store notes that it exists, and its format.
func (d Dir) EtcdFormat() string { return d.Etcd() + ".format" }

// Kubeconfig is the administrator's kubeconfig for this cluster alone.
func (d Dir) Kubeconfig() string { return d.join("kubeconfig") }

// Program is the cluster's own copy of the program. Only programs are in its
// directory, over which libcontainer lays an overlay to seal them.
func (d Dir) Program() string { return d.join("bin", "coracle") }

// EarlyProgram runs the supervisor and the keepers, and so each container's first process.
func (d Dir) EarlyProgram() string { return d.join("bin", "coracle-early") }

// Claim is locked by the supervisor for as long as the cluster runs.
func (d Dir) Claim() string { return d.join("supervisor.lock") }

// Cgroup records where the running cluster's cgroup is.
func (d Dir) Cgroup() string { return d.join("cgroup.json") }

// CgroupPrefix starts the name of every cluster's cgroup.
const CgroupPrefix = "coracle-"

// CgroupName differs for clusters of one name in different homes.
func (d Dir) CgroupName() string {
	return fmt.Sprintf("%s%s-%08x", CgroupPrefix, d.Name(), crc32.ChecksumIEEE([]byte(d)))
}

// Run holds sockets and other files that mean nothing once the cluster stops.
func (d Dir) Run() string { return d.join("run") }

// Log is the log file of one of the cluster's processes.
func (d Dir) Log(part string) string { return d.join("logs", part+".log") }

// SharedVolumes holds the volumes that every local node can mount.
func (d Dir) SharedVolumes() string { return d.join("volumes") }

// SharedVolumesPath is where every local node has SharedVolumes in its own tree.
const SharedVolumesPath = "/var/shared-volumes"

// Node is the directory of the node with this name.
func (d Dir) Node(name string) NodeDir { return NodeDir(d.join("nodes", name)) }

// NodeDir is one node's directory.
type NodeDir string

// Root is the node's own directory tree: what a hostPath of / means there.
func (n NodeDir) Root() string { return filepath.Join(string(n), "root") }

// Agent holds the agent's state: pods' volumes and logs.
func (n NodeDir) Agent() string { return filepath.Join(string(n), "agent") }

// Runtime holds the containers' writable layers and the runtime's records.
func (n NodeDir) Runtime() string { return filepath.Join(string(n), "runtime") }

// Run is a tmpfs in the node's mount namespace. It outlives the agent, and
// goes with the keeper.
func (n NodeDir) Run() string { return filepath.Join(string(n), "run") }
