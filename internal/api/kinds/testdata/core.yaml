{apiVersion: v1, kind: Namespace, metadata: {name: kinds-sample}, spec: {finalizers: [example.com/hold]}, status: {phase: Active}}
---
apiVersion: v1
kind: Node
metadata: {name: kinds, labels: {node-role.kubernetes.io/worker: ""}}
spec:
  podCIDR: 10.1.0.0/24
  podCIDRs: [10.1.0.0/24, "fd00::/64"]
  providerID: a
  unschedulable: true
  taints: [{key: a, value: b, effect: NoSchedule}, {key: node.kubernetes.io/not-ready, effect: NoSchedule}]
status:
  capacity: {cpu: 2, pods: 110}
  addresses: [{type: InternalIP, address: 10.0.0.2}]
  conditions: [{type: Ready, status: "False"}]
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, immutable: true, data: {a: b}, binaryData: {c: YQ==}}
---
{patch: {data: {c: d, "bad key": e}}}
---
{apiVersion: v1, kind: Secret, metadata: {name: a}, type: kubernetes.io/basic-auth, immutable: true, stringData: {password: a}}
---
{apiVersion: v1, kind: Secret, metadata: {name: b}, type: kubernetes.io/tls, stringData: {tls.crt: a, tls.key: a}}
---
{apiVersion: v1, kind: Secret, metadata: {name: c}, type: kubernetes.io/dockerconfigjson, stringData: {.dockerconfigjson: "{}"}}
---
{apiVersion: v1, kind: Secret, metadata: {name: d, annotations: {kubernetes.io/service-account.name: a}}, type: kubernetes.io/service-account-token}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: a}, secrets: [{name: a, namespace: b}], imagePullSecrets: [{name: a}]}
---
apiVersion: v1
kind: LimitRange
metadata: {name: a}
spec:
  limits:
  - {type: Container, min: {cpu: 1}, max: {cpu: 8}, default: {cpu: 4}, defaultRequest: {cpu: 2}, maxLimitRequestRatio: {cpu: 4}}
  - {type: Pod, max: {memory: 1Gi}}
  - {type: PersistentVolumeClaim, min: {storage: 1}}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: a}
spec:
  hard: {pods: 1, requests.cpu: 1, limits.cpu: 2, count/jobs.batch: 1}
  scopes: [NotTerminating]
  scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [high]}]}
status: {hard: {pods: 1, limits.cpu: 2}, used: {pods: 1}}
---
{patch: {spec: {scopes: [BestEffort, NotBestEffort], hard: {gpu: 1, storage: 1}}}}
---
apiVersion: v1
kind: Event
metadata: {name: a}
involvedObject: {kind: Pod, name: web, namespace: kinds-core, fieldPath: spec}
reason: Started
message: " It started. "
type: Normal
count: 2
source: {component: kubelet, host: a}
---
{read: events.k8s.io/v1}
---
apiVersion: events.k8s.io/v1
kind: Event
metadata: {name: b}
regarding: {kind: Pod, name: web, namespace: kinds-core}
eventTime: "2020-01-01T00:00:00.000000Z"
series: {count: 2, lastObservedTime: "2020-01-01T00:00:01.000000Z"}
reportingController: example.com/a
reportingInstance: a
action: Bind
reason: Scheduled
note: It is bound.
type: Normal
---
{read: v1}
---
{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: a}, spec: {holderIdentity: a, leaseDurationSeconds: 1, leaseTransitions: 1}}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: kinds}, value: 1, preemptionPolicy: Never, description: a}
---
{patch: {value: 2000000000}}
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: kinds}
handler: runc
overhead: {podFixed: {cpu: 1}}
scheduling: {nodeSelector: {a: b}, tolerations: [{key: a, operator: Exists}]}
