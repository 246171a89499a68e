apiVersion: v1
kind: Pod
metadata: {name: placed, labels: {app: web, track: a}}
spec:
  automountServiceAccountToken: false
  containers: [{name: app, image: app}]
  nodeSelector: {disk: ssd, beta.kubernetes.io/os: linux}
  schedulingGates: [{name: example.com/wait}]
  tolerations: [{key: k, operator: Equal, value: v, effect: NoExecute, tolerationSeconds: 5}, {operator: Exists}]
  topologySpreadConstraints:
  - {maxSkew: 1, minDomains: 2, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, nodeAffinityPolicy: Honor, nodeTaintsPolicy: Ignore, matchLabelKeys: [track], labelSelector: {matchLabels: {app: web}}}
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
        - matchExpressions: [{key: zone, operator: In, values: [a]}]
          matchFields: [{key: metadata.name, operator: NotIn, values: [node-a]}]
      preferredDuringSchedulingIgnoredDuringExecution: [{weight: 5, preference: {matchExpressions: [{key: cores, operator: Gt, values: ["4"]}]}}]
    podAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
      - {topologyKey: zone, namespaces: [a], matchLabelKeys: [track], labelSelector: {matchExpressions: [{key: app, operator: In, values: [db]}]}}
    podAntiAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
      - {weight: 1, podAffinityTerm: {topologyKey: host, mismatchLabelKeys: [track], labelSelector: {}, namespaceSelector: {matchLabels: {team: a}}}}
---
{patch: {spec: {nodeSelector: {more: "yes"}}}}
---
{patch: {spec: {schedulingGates: null}}}
---
{patch: {spec: {nodeSelector: {evenmore: "yes"}}}}
---
apiVersion: v1
kind: Pod
metadata:
  name: secured
  annotations:
    container.apparmor.security.beta.kubernetes.io/app: localhost/strict
    seccomp.security.alpha.kubernetes.io/pod: localhost/audit.json
spec:
  automountServiceAccountToken: false
  os: {name: linux}
  hostUsers: false
  shareProcessNamespace: true
  hostname: host
  subdomain: group
  dnsPolicy: None
  dnsConfig: {nameservers: [10.0.0.10], searches: [a.example.], options: [{name: ndots, value: "2"}]}
  hostAliases: [{ip: 10.0.0.3, hostnames: [db]}]
  resources: {limits: {memory: 1Gi}, requests: {memory: 1Mi}}
  securityContext:
    runAsUser: 1
    runAsGroup: 1
    fsGroup: 1
    fsGroupChangePolicy: Always
    supplementalGroups: [2]
    supplementalGroupsPolicy: Strict
    seLinuxChangePolicy: Recursive
    seccompProfile: {type: Localhost, localhostProfile: audit.json}
    sysctls: [{name: net.core.somaxconn, value: "1"}]
  containers:
  - name: app
    image: app
    resources: {requests: {cpu: 1}}
    securityContext: {runAsUser: 1, privileged: false, allowPrivilegeEscalation: false, procMount: Unmasked, capabilities: {add: [NET_ADMIN]}}
---
apiVersion: v1
kind: Pod
metadata: {name: host.network}
spec:
  hostNetwork: true
  containers: [{name: app, image: app, ports: [{containerPort: 80}, {containerPort: 81, hostPort: 81}]}]
---
apiVersion: v1
kind: PodTemplate
metadata: {name: windows}
template:
  spec:
    os: {name: windows}
    hostNetwork: true
    hostPID: false
    priorityClassName: high
    preemptionPolicy: Never
    runtimeClassName: sandbox
    overhead: {cpu: 1}
    securityContext: {windowsOptions: {hostProcess: true, runAsUserName: 'NT AUTHORITY\SYSTEM', gmsaCredentialSpecName: spec}}
    containers: [{name: app, image: app, securityContext: {windowsOptions: {hostProcess: true}}}]
---
{patch: {template: {spec: {securityContext: {runAsUser: 1, fsGroup: 1}, containers: [{name: app, securityContext: {privileged: false, appArmorProfile: {type: Localhost}}}]}}}}
---
{patch: {template: {spec: {os: {name: linux}, hostUsers: false, hostPID: true, hostIPC: true, shareProcessNamespace: true, securityContext: {sysctls: [{name: kernel.shmmax, value: "1"}]}}}}}
