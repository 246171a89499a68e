package demo

// Tour is one story.
type Tour struct {
	Name, About string
	give        func(*Stage)
}

// Tours lists them all. The first is the default.
func Tours() []Tour {
	return []Tour{
		{"drain", "a pod is placed, moved by a drain and kept waiting by a cordon", drain},
		{"probes", "a probe fails and nothing restarts; then it fails for good", probes},
		{"init", "an init container holds a pod back until a Service exists", initContainers},
		{"taints", "taints keep a pod away, a toleration lets it in, NoExecute evicts it", taints},
		{"autoscale", "load rises and falls, and an autoscaler follows it", autoscale},
		{"failure", "a node loses power under a running app", failure},
	}
}

const (
	pods    = "kubectl get pods -o wide"
	goodbye = "Start a cluster of your own with: coracle up\nFor the other tours: coracle demo --help"
)

func drain(s *Stage) {
	s.Step("Start a cluster of three nodes. Each is a set of namespaces with its own agent.")
	s.Show("coracle up")
	s.Show("kubectl get nodes")

	s.Step("Load an image. This one is a web server that Coracle has just made from itself.")
	s.Show("coracle image load web.tar")

	s.Step("Deploy it, and watch the pod get a node, an address and a real container.")
	s.Watch(pods+" --watch", "kubectl create deployment web --image "+ImageName, `1/1 +Running`)
	s.ShowWhen("kubectl logs deployment/web", `serving`)

	s.Step("Its node is due for maintenance. Rehearse the drain first, which changes nothing.")
	s.Show("coracle rehearse drain coracle-worker --ignore-daemonsets")

	s.Step("Now really drain it. The pod is evicted, and replaced on the other worker.")
	s.Show("kubectl drain coracle-worker --ignore-daemonsets")
	s.ShowWhen(pods, `1/1 +Running .* coracle-worker2 `)

	s.Step("Cordon that worker too. A cordon only keeps new pods away, so this one runs on.")
	s.Show("kubectl cordon coracle-worker2")
	s.Show("kubectl get nodes")
	s.Show(pods)

	s.Step("Now a new pod has nowhere to go. It stays Pending. The event counts reasons; why gives each node's own.")
	s.Show("kubectl create deployment late --image " + ImageName)
	s.ShowWhen(pods, `late.* Pending`)
	s.ShowFrom("Events:", "kubectl describe pods -l app=late", `FailedScheduling`)
	s.Show("coracle why " + s.Find("kubectl get pods -l app=late -o name", `pod/\S+`))

	s.Step("Uncordon the first worker, and the waiting pod starts there.")
	s.Show("kubectl uncordon coracle-worker")
	s.ShowWhen(pods, `late.* 1/1 +Running`)

	s.Step("Stop the cluster and resume it. The objects are back, and the containers start again.")
	s.Show("coracle down")
	s.Show("coracle up")
	s.ShowWhen(pods, `(?s)1/1 +Running +1 .*1/1 +Running +1 `)

	s.Step("Delete it. No process, mount, cgroup or context is left.")
	s.Show("coracle delete")
	s.Close(goodbye)
}

// begin is the first step of the later tours.
func begin(s *Stage, about, flags string) {
	s.Step(about)
	s.Show("coracle up" + flags)
	s.Show("coracle image load web.tar")
}

func probes(s *Stage) {
	begin(s, "Start a cluster, with a web server image that Coracle has made from itself.", "")

	s.Step("Give it a liveness probe. The server fails its first two checks, as slow starters do.")
	s.Apply("web.yaml", `
apiVersion: v1
kind: Pod
metadata: {name: web}
spec:
  containers:
  - name: web
    image: web:demo
    args: [serve, "2"]
    startupProbe: {tcpSocket: {port: 80}, periodSeconds: 1, failureThreshold: 60}
    livenessProbe:
      httpGet: {path: /healthz, port: 80}
      periodSeconds: 1
      timeoutSeconds: 5
      failureThreshold: 3
`)
	s.Find("coracle why pod/web", `so nothing was restarted`)
	s.ShowFrom("Events:", "kubectl describe pod web", `Liveness probe failed`)
	s.Show("kubectl get pod web")

	s.Step("The events say that the probe failed, yet nothing restarted. Ask why.")
	s.Show("coracle why pod/web")

	s.Step("Now break it for good. Three failures in a row restart the container.")
	s.Show("kubectl exec web -- coracle demo app get http://localhost/break")
	s.ShowWhen("kubectl get pod web", `Running +1 `)
	s.ShowWhen("coracle why pod/web", `because its liveness probe failed`)
	s.Close(goodbye)
}

func initContainers(s *Stage) {
	begin(s, "Start a cluster, with an image that Coracle has made from itself.", "")

	s.Step("This pod's init container waits until the name db resolves. The app does not start before then.")
	s.Apply("shop.yaml", `
apiVersion: v1
kind: Pod
metadata: {name: shop}
spec:
  initContainers:
  - {name: wait-for-db, image: web:demo, args: [await, db]}
  containers:
  - {name: shop, image: web:demo}
`)
	s.ShowWhen("kubectl get pod shop", `Init:0/1`)
	s.ShowWhen("coracle why pod/shop", `waiting for db`)

	s.Step("Create the Service. The init container ends, and the app starts.")
	s.Watch("kubectl get pod shop --watch", "kubectl create service clusterip db --tcp 5432", `1/1 +Running`)

	s.Step("A name that resolves does not mean that anything is behind it.")
	s.Show("coracle why service/db")
	s.Close(goodbye)
}

func taints(s *Stage) {
	begin(s, "Start a cluster with one worker.", " --workers 1")

	s.Step("Reserve the worker with a taint. A pod that does not tolerate it has nowhere to go.")
	s.Show("kubectl taint node coracle-worker pool=gpu:NoSchedule")
	s.Show("kubectl run web --image " + ImageName)
	s.Show("coracle why pod/web")

	s.Step("A pod with a toleration may go there.")
	s.Apply("trainer.yaml", `
apiVersion: v1
kind: Pod
metadata: {name: trainer}
spec:
  tolerations:
  - {key: pool, value: gpu, effect: NoSchedule}
  containers:
  - {name: trainer, image: web:demo}
`)
	s.ShowWhen(pods, `trainer +1/1 +Running`)

	s.Step("NoSchedule only keeps new pods away. NoExecute also evicts those that run.")
	s.Show("kubectl taint node coracle-worker maintenance:NoExecute")
	s.Find("kubectl get pod trainer", `NotFound`)
	s.ShowWhen("coracle why pod/trainer", `taint`)

	s.Step("Remove both taints, and the waiting pod starts.")
	s.Show("kubectl taint node coracle-worker pool- maintenance-")
	s.ShowWhen(pods, `web +1/1 +Running`)
	s.Close(goodbye)
}

func autoscale(s *Stage) {
	begin(s, "Start a cluster whose long waits are 20 times shorter. Metrics are built in.", " --time-scale 20")

	s.Step("Deploy a server, and have an autoscaler hold its CPU at half of its request.")
	s.Show("kubectl create deployment web --image " + ImageName)
	s.Show("kubectl set resources deployment web --requests cpu=100m")
	s.Show("kubectl expose deployment web --port 80")
	s.Show("kubectl autoscale deployment web --cpu 50% --min 1 --max 4")
	s.ShowWhen("kubectl get hpa web", `cpu: +\d%/50% +1 +4 +1 `)

	s.Step("Send it work. The autoscaler adds pods.")
	s.Show("kubectl run load --image " + ImageName + " -- load http://web/work")
	s.ShowWhen("kubectl get hpa web", `/50% +1 +4 +[34] `)
	s.ShowWhen("kubectl top pods -l app=web", `\dm `)
	s.Show("coracle why hpa/web")

	s.Step("Stop the work. The autoscaler waits out its window, five minutes in production, before it removes any.")
	s.Show("kubectl delete pod load")
	s.Find("kubectl get hpa web", `cpu: +\d%/50%`)
	s.ShowWhen("coracle why hpa/web", `stabilization window|minimum`)
	s.ShowWhen("kubectl get hpa web", `/50% +1 +4 +1 `)
	s.Close(goodbye)
}

func failure(s *Stage) {
	begin(s, "Start a cluster whose long waits are 10 times shorter.", " --time-scale 10")

	s.Step("Run an app on both workers, and rehearse the loss of one.")
	s.Show("kubectl create deployment web --replicas 2 --image " + ImageName)
	s.Show("kubectl expose deployment web --port 80")
	s.ShowWhen(pods, `(?s)1/1 +Running.*1/1 +Running`)
	s.ShowWhen("coracle rehearse lose coracle-worker", `coracle-worker2`)
	victim := s.Find("kubectl get pods -o name --field-selector spec.nodeName=coracle-worker", `pod/\S+`)

	s.Step("Cut its power. Nobody tells the control plane, which only misses its heartbeats.")
	s.Show("coracle node kill coracle-worker")
	s.ShowWhen("kubectl get nodes", `NotReady`)
	s.ShowWhen("coracle why node/coracle-worker", `evicted at|Terminating`)

	s.Step("When its toleration runs out, the pod is replaced. The old one stays Terminating.")
	s.Find(pods, `(?s)1/1 +Running [^\n]*worker2.*1/1 +Running [^\n]*worker2`)
	s.ShowWhen(pods, `Terminating`)
	s.Show("coracle why " + victim)

	s.Step("Switch the node on. It clears the old pod away, and nothing moves back.")
	s.Show("coracle node start coracle-worker")
	s.Find("kubectl get "+victim, `NotFound`)
	s.Show(pods)
	s.Close(goodbye)
}
