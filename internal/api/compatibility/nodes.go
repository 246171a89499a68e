package compatibility

func nodes() area {
	return area{
		title: "Nodes and containers",
		differences: []difference{
			{"Node settings change while the node runs, from the ConfigMap `kube-system/node-settings`. `/configz` lists only those that Coracle acts on.",
				"A local node has no kubelet to restart with a new file."},
			{"A node's disk is an allowance of 50Gi, and images loaded by hand do not count against it.",
				"Nodes share a disk with everything else on the machine, and a full one should evict nothing."},
			{"A pod may have 4096 processes and threads, where upstream sets no limit.", "A pod that forks without end should harm only itself."},
			{"The agent's requests have no rate limit unless `kubeAPIQPS` sets one.", "Upstream's 50 a second only slows a local cluster."},
			{"A node under 400Mi evicts at 10% of its memory, not at 100Mi.", "It would otherwise be under pressure from its start."},
			{"A log is rotated as soon as it passes its size, and earlier files are not compressed.", "The process that writes the log rotates it."},
			{"A pod has no pause container, and no `/pause` process unless it shares its process namespace.", "Mounts hold its namespaces."},
			{"`RuntimeDefault` is Docker's seccomp profile, not containerd's. A profile that uses `SCMP_ACT_NOTIFY` is refused, and its `flags` have no effect.",
				"Docker's is published as a library, and the two differ in a few calls. Coracle compiles profiles without libseccomp."},
			{"A container needs a memory limit of about 8Mi to start, a little more than upstream.", "Its first process is Coracle's own program, which is larger than runc."},
			{"An unknown capability in a security context keeps the container from starting.", "containerd passes over it, which leaves a misspelled `drop` without effect."},
			{"A directory that an image declares as a `VOLUME` lies in the container's writable layer, and stays writable on a read-only root.",
				"containerd's separate directory also ends with the container."},
		},
	}
}
