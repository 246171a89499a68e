package machine

import "fmt"

const (
	// With less than noRoom nothing can be written, so other trials fail for that reason alone.
	noRoom, littleRoom = 1 << 20, 1 << 30
	fewOpenFiles       = 4096

	anotherHome = "Set CORACLE_HOME to a directory of yours on a local file system such as ext4, xfs or btrfs (in a container, on a volume)."
)

func judgeHome(f Facts) *Finding {
	if finding := judgeOwner(f); finding != nil {
		return finding
	}
	switch home := f.Home; {
	case home.Problem != "":
		return fail(fmt.Sprintf("%s cannot hold Coracle's state: %s", home.Path, home.Problem), anotherHome)
	case home.NoExec:
		return fail(home.Path+" is on a file system that is mounted noexec", anotherHome)
	}
	return fine("%s, on %s", f.Home.Path, f.Home.FileSystem)
}

func judgeDisk(f Facts) *Finding {
	const remedy = "Make room, as with `coracle image remove` and `coracle delete`, or set CORACLE_HOME to a larger disk."
	switch free := f.Home.FreeBytes; {
	case f.Home.Problem != "":
		return nil
	case free < noRoom:
		return fail("the disk of "+f.Home.Path+" is full", remedy)
	case free < littleRoom:
		return warn(fmt.Sprintf("only %d MiB are free in %s", free>>20, f.Home.Path), remedy)
	default:
		return fine("%d GiB are free", free>>30)
	}
}

func judgeMounts(f Facts) *Finding {
	switch {
	case f.Trials == nil:
		return nil
	case f.Trials.Mounts != "":
		return fail("a node cannot have its own /proc and /sys: "+f.Trials.Mounts,
			"The kernel refuses that where parts of them are covered, as in a container. Run that privileged, or run Coracle outside it.")
	}
	return fine("a node can have its own /proc and /sys")
}

func judgeOverlay(f Facts) *Finding {
	switch {
	case f.Trials == nil || f.Home.Problem != "" || f.Home.FreeBytes < noRoom:
		return nil
	case f.Trials.Overlay != "":
		return fail(fmt.Sprintf("containers' files cannot be kept in %s, on %s: %s", f.Home.Path, f.Home.FileSystem, f.Trials.Overlay),
			anotherHome+"\nIf it is on one, load the module:"+commands("sudo modprobe overlay"))
	}
	return fine("works in the home")
}

func judgeVeth(f Facts) *Finding {
	if f.Trials == nil {
		return nil
	}
	return judgeModules("nodes and pods cannot be connected", f.Trials.Veth, "veth")
}

func judgeNftables(f Facts) *Finding {
	if f.Trials == nil {
		return nil
	}
	return judgeModules("Services and outbound traffic cannot be routed", f.Trials.Nftables,
		"nf_tables nft_chain_nat nft_nat nft_masq nft_ct nft_numgen nft_fib_ipv4 nft_reject_ipv4 nft_tproxy nft_log nfnetlink_log nf_conntrack_netlink")
}

func judgeModules(harm, problem, modules string) *Finding {
	if problem == "" {
		return fine("works")
	}
	return fail(harm+": "+problem, "Load the kernel's modules (if it was upgraded since the machine started, reboot first):"+commands("sudo modprobe -a "+modules))
}

func judgeOpenFiles(f Facts) *Finding {
	if f.OpenFiles >= fewOpenFiles {
		return fine("a process may open %d", f.OpenFiles)
	}
	return warn(fmt.Sprintf("a process may open only %d files, which bounds the pods and connections of a node", f.OpenFiles),
		"Raise the limit, and log in again:"+commands("echo "+quote(f.User+" hard nofile 524288")+" | sudo tee /etc/security/limits.d/coracle.conf"))
}

func judgeInotify(f Facts) *Finding {
	if f.InotifyProblem == "" {
		return fine("files can be watched")
	}
	return warn("no more files can be watched, which `kubectl logs -f` and port mappings need: "+f.InotifyProblem,
		"Raise the limit:"+setSysctl(inotifyInstances, max(1024, 2*f.Sysctls[inotifyInstances])))
}
