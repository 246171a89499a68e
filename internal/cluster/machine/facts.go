// Package machine finds out whether this machine can run real containers for
// this user, and what would mend it if not. Gather looks, and Judge decides.
package machine

import "github.com/coracle/coracle/internal/linux/rootless"

// Facts are what is known of a machine. An empty problem means that none was seen.
type Facts struct {
	// PlatformProblem is why this build of the program runs no containers, and below that the remedy.
	PlatformProblem string
	Kernel          string
	// Distributions are the ID and ID_LIKE of /etc/os-release.
	Distributions []string
	User          string
	Program       string
	// Sysctls has those that this kernel has, of the ones that matter.
	Sysctls map[string]int64
	// MissingCapabilities are those that root needs and lacks.
	MissingCapabilities []string
	OpenFiles           uint64
	InotifyProblem      string

	// Granted are the ids that the system gives the user, and Used those that a cluster gets.
	Granted rootless.IDs
	Used    rootless.IDs
	// FreeIDs is a range that nobody has.
	FreeIDs          rootless.Range
	MappersInstalled bool
	MappingProblem   string
	NamespaceProblem string

	Home   Home
	Cgroup Cgroup
	// Trials is nil if none could be made.
	Trials *Trials
}

// Home is what is known of CORACLE_HOME.
type Home struct {
	Path       string
	FileSystem string
	FreeBytes  uint64
	NoExec     bool
	Problem    string
	// Owner are the ids that its files were written with, if it has any of an ordinary user's.
	Owner *rootless.IDs
}

// Cgroup is what a cluster gets of cgroups.
type Cgroup struct {
	V2 bool
	// Systemd says that it runs the machine, and Manager that it has an instance for this user.
	Systemd bool
	Manager bool
	// Made says that a cgroup could be made, with these controllers.
	Made        bool
	Controllers []string
	Problem     string
}

// Trials are the problems met in doing what a node does.
type Trials struct {
	Mounts   string
	Overlay  string
	Veth     string
	Nftables string
}

// The sysctls in Facts.
const (
	maxUserNamespaces = "user.max_user_namespaces"
	debianSwitch      = "kernel.unprivileged_userns_clone"
	appArmorSwitch    = "kernel.apparmor_restrict_unprivileged_userns"
	inotifyInstances  = "fs.inotify.max_user_instances"
	maxKeys           = "kernel.keys.maxkeys"
)
