package demo

// Drain is the first tour: a pod is placed, moved by a drain, and kept waiting by a cordon.
func Drain(s *Stage) {
	const pods = "kubectl get pods -o wide"

	s.Step("Start a cluster of three nodes. Each is a set of namespaces with its own agent.")
	s.Show("coracle up")
	s.Show("kubectl get nodes")

	s.Step("Load an image. This one is a web server that Coracle has just made from itself.")
	s.Show("coracle image load web.tar")

	s.Step("Deploy it, and watch the pod get a node, an address and a real container.")
	s.Watch(pods+" --watch", "kubectl create deployment web --image "+imageName, `1/1 +Running`)
	s.ShowWhen("kubectl logs deployment/web", `serving`)

	s.Step("Drain its node, as before maintenance. The pod is evicted, and replaced on the other worker.")
	s.Show("kubectl drain coracle-worker --ignore-daemonsets")
	s.ShowWhen(pods, `1/1 +Running .* coracle-worker2 `)

	s.Step("Cordon that worker too. A cordon only keeps new pods away, so this one runs on.")
	s.Show("kubectl cordon coracle-worker2")
	s.Show("kubectl get nodes")
	s.Show(pods)

	s.Step("Now a new pod has nowhere to go. It stays Pending, and the scheduler says why.")
	s.Show("kubectl create deployment late --image " + imageName)
	s.ShowWhen(pods, `late.* Pending`)
	s.ShowFrom("Events:", "kubectl describe pods -l app=late", `FailedScheduling`)

	s.Step("Uncordon the first worker, and the waiting pod starts there.")
	s.Show("kubectl uncordon coracle-worker")
	s.ShowWhen(pods, `late.* 1/1 +Running`)

	s.Step("Stop the cluster and resume it. The objects are back, and the containers start again.")
	s.Show("coracle down")
	s.Show("coracle up")
	s.ShowWhen(pods, `(?s)1/1 +Running +1 .*1/1 +Running +1 `)

	s.Step("Delete it. No process, mount, cgroup or context is left.")
	s.Show("coracle delete")
	s.Close("Start a cluster of your own with: coracle up")
}
