package machine

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/coracle/coracle/internal/cluster/spec"
	"github.com/coracle/coracle/internal/linux/cgroup"
	"github.com/coracle/coracle/internal/linux/netns"
	"github.com/coracle/coracle/internal/linux/overlay"
	"github.com/coracle/coracle/internal/linux/rootless"
	"github.com/coracle/coracle/internal/network/iface"
	"github.com/coracle/coracle/internal/network/nft"
)

// The parts that do this package's work in a process of their own, as `coracle part NAME DIR`.
const (
	// ProbePart stands where a supervisor would, and NodeProbePart where a keeper would.
	ProbePart, NodeProbePart = "probe", "probe-node"
	OwnersPart               = "restore-owners"
)

// probed is what a probe prints.
type probed struct {
	Cgroup Cgroup
	Trials *Trials
	// Refused is why a node's namespaces could not be made.
	Refused string
}

// runPart runs a part as root, and returns what it prints.
func runPart(ctx context.Context, name, dir string, ids rootless.IDs, namespaces uintptr) ([]byte, error) {
	var out, complaint bytes.Buffer
	cmd := exec.CommandContext(ctx, "/proc/self/exe", spec.PartCommand, name, dir)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = &out, &complaint, &syscall.SysProcAttr{Cloneflags: namespaces}
	err := rootless.Run(cmd, ids)
	if err != nil && complaint.Len() > 0 {
		err = errors.New(string(bytes.TrimSpace(complaint.Bytes())))
	}
	return out.Bytes(), err
}

func (f *Facts) probe(ctx context.Context) {
	result := probed{Cgroup: f.Cgroup}
	out, err := runPart(ctx, ProbePart, nearest(f.Home.Path), f.usable(), 0)
	if err == nil {
		err = json.Unmarshal(out, &result)
	}
	if err != nil {
		f.NamespaceProblem = problem(err)
		return
	}
	f.Cgroup.Made, f.Cgroup.Controllers, f.Cgroup.Problem = result.Cgroup.Made, result.Cgroup.Controllers, result.Cgroup.Problem
	f.Trials, f.NamespaceProblem = result.Trials, result.Refused
}

// Probe is the life of ProbePart.
func Probe(ctx context.Context, dir string, out io.Writer) error {
	result := probed{Cgroup: tryCgroup(ctx)}
	trials, err := runPart(ctx, NodeProbePart, dir, rootless.IDs{}, unix.CLONE_NEWPID|unix.CLONE_NEWNS|unix.CLONE_NEWNET|unix.CLONE_NEWUTS|unix.CLONE_NEWIPC)
	if err == nil {
		err = json.Unmarshal(trials, &result.Trials)
	}
	result.Refused = problem(err)
	return json.NewEncoder(out).Encode(result)
}

func tryCgroup(ctx context.Context) Cgroup {
	scopeErr := cgroup.EnterScope(ctx, "coracle-doctor", "Coracle's check of the machine")
	base, err := cgroup.Base()
	group := base.Child(fmt.Sprintf("%sdoctor-%d", spec.CgroupPrefix, os.Getpid()))
	if err == nil {
		err = group.Create()
	}
	c := Cgroup{Made: err == nil && len(group) > 0, Controllers: []string{}}
	if c.Made {
		c.Controllers = group.Controllers()
	}
	c.Problem = problem(errors.Join(scopeErr, err, group.Remove()))
	return c
}

// ProbeNode is the life of NodeProbePart.
func ProbeNode(dir string, out io.Writer) error {
	if os.Getpid() != 1 {
		return errors.New("a probe is started by `coracle doctor`, in namespaces of its own")
	}
	// AppArmor may let the namespaces be made, and refuse whatever is done in them.
	if err := unix.Mount("", "/", "", unix.MS_SLAVE|unix.MS_REC, ""); err != nil {
		return fmt.Errorf("change a mount: %w", err)
	}
	return json.NewEncoder(out).Encode(Trials{
		Overlay: problem(overlay.Try(dir)), Veth: problem(tryVeth()), Nftables: problem(tryNftables()),
		Mounts: problem(errors.Join(tryMount("proc", "/proc", 0), tryMount("sysfs", "/sys", unix.MS_RDONLY))),
	})
}

func tryMount(kind, path string, flags int) error {
	if err := unix.Mount(kind, path, kind, uintptr(flags|unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC|rootless.TimeFlags(path)), ""); err != nil {
		return fmt.Errorf("mount %s: %w", path, err)
	}
	return nil
}

func tryVeth() error {
	far, err := netns.New()
	if err != nil {
		return err
	}
	defer far.Close()
	return iface.AddCable("probe", far, 0)
}

// tryNftables uses an expression from each of the modules that the network needs.
func tryNftables() error {
	table, err := nft.Open(nil, "probe")
	if err != nil {
		return err
	}
	defer table.Close()
	nowhere := netip.MustParseAddrPort("127.0.0.1:1")
	table.Hook("in", nft.ArrivingNAT, nft.All(nft.ToThisHost(), nft.Load(nft.Random(2)), nft.LoadTarget(nowhere), nft.DNAT()))
	table.Hook("out", nft.LeavingNAT, nft.All(nft.IsRedirected(), nft.Masquerade()))
	table.Hook("filter", nft.Arriving, nft.Report(1), nft.All(nft.IsProtocol(unix.IPPROTO_TCP), nft.Divert(nowhere)), nft.Reset())
	return table.Commit()
}
