package compatibility

func imagesAndMetrics() area {
	return area{
		title: "Images, metrics and autoscaling",
		differences: []difference{
			{"An image loaded with `coracle image load` is used whatever the pull policy says.", "Nobody has to push a local build, or change its manifest, to run it."},
			{"An image that one node has pulled is present on every node, and its size is that of its files.", "Nodes share one store, which keeps layers only unpacked."},
			{"Device files in an image's layers are left out.", "A container gets its devices from the runtime."},
			{"`metrics.k8s.io` is built in. Its window is 1 s for the first reader in a while, and a container appears after 1 s, not 10.",
				"Nodes are sampled only when someone reads."},
			{"`/metrics/cadvisor` has no CPU throttling, file system, block I/O or pressure series, and `/stats/summary` no swap, I/O or pressure figures.",
				"They come from CRI's statistics, not from cAdvisor."},
			{"A node's `/metrics` has the kubelet's counts of pods and containers, and none of its timings or volume figures. `/metrics/probes` has no durations.",
				"The agent does not record them."},
			{"Nodes do not serve `/logs`, `/run`, `/runningpods`, `/checkpoint` or `/debug`.", "No kubectl command uses them."},
			{"Running a command through a node's own port needs `create` on `nodes/proxy`, even over WebSocket.", "Upstream lets `get` do it, which makes a read-only role a way into every container."},
			{"A change to a HorizontalPodAutoscaler's spec takes effect at once.", "Upstream can wait for the rest of its 15 s period."},
		},
	}
}
