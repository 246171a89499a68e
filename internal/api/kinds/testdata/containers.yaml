apiVersion: v1
kind: Pod
metadata:
  name: web
  labels: {app: web}
  annotations: {controller.kubernetes.io/pod-deletion-cost: "5"}
  finalizers: [example.com/hold]
spec:
  nodeName: node-a
  restartPolicy: Never
  activeDeadlineSeconds: 600
  terminationGracePeriodSeconds: 20
  automountServiceAccountToken: false
  schedulerName: default-scheduler
  readinessGates: [{conditionType: example.com/ready}]
  containers:
  - name: app
    image: nginx
    imagePullPolicy: Never
    terminationMessagePolicy: FallbackToLogsOnError
    ports: [{name: http, containerPort: 80, hostPort: 8080, hostIP: 127.0.0.1, protocol: UDP}]
    resizePolicy: [{resourceName: cpu, restartPolicy: NotRequired}]
    resources:
      requests: {cpu: 100m, memory: 64Mi, example.com/gpu: 1}
      limits: {cpu: 1, memory: 128Mi, example.com/gpu: 1, hugepages-2Mi: 4Mi}
status:
  phase: Running
  podIP: 10.1.0.2
  podIPs: [{ip: 10.1.0.2}, {ip: "fd00::2"}]
  hostIP: 10.0.0.2
  hostIPs: [{ip: 10.0.0.2}]
  qosClass: Burstable
  observedGeneration: 1
  conditions: [{type: example.com/ready, status: "True", observedGeneration: 1}]
  containerStatuses: [{name: app, ready: true, restartCount: 0, image: nginx, imageID: "", state: {running: {}}, resources: {}}]
---
{via: resize, patch: {spec: {containers: [{name: app, resources: {requests: {cpu: 200m}}}]}}}
---
{via: resize, patch: {spec: {containers: [{name: app, image: other}]}, metadata: {labels: {a: b}}}}
---
{via: resize, patch: {spec: {containers: [{name: app, resources: {requests: {cpu: 1, memory: 128Mi}}}]}}}
---
{via: resize, patch: {spec: {containers: [{name: app, resources: {limits: {cpu: null}}}]}}}
---
{via: resize, patch: {spec: {containers: [{name: app, resources: {limits: {ephemeral-storage: 1Gi}}}]}}}
---
{via: resize, patch: {spec: {containers: [{name: more, image: x}]}}}
---
{via: ephemeralcontainers, patch: {spec: {ephemeralContainers: [{name: debug, image: busybox, targetContainerName: app}]}}}
---
{via: ephemeralcontainers, patch: {spec: {ephemeralContainers: [{name: debug, image: other}]}}}
---
{via: ephemeralcontainers, patch: {spec: {ephemeralContainers: null}}}
---
{via: ephemeralcontainers, patch: {spec: {ephemeralContainers: [{name: app, image: x, targetContainerName: none, ports: [{containerPort: 1}], resources: {limits: {cpu: 1}}}]}}}
---
{patch: {spec: {activeDeadlineSeconds: 5, tolerations: [{operator: Exists}]}}}
---
{patch: {spec: {activeDeadlineSeconds: 5}}}
---
{patch: {metadata: {annotations: {kubernetes.io/config.mirror: x, container.apparmor.security.beta.kubernetes.io/app: unconfined}}}}
---
{via: status, patch: {status: {nominatedNodeName: node-b}}}
---
{via: status, patch: {status: {containerStatuses: [{name: app, restartCount: 3, state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {exitCode: 1, finishedAt: "2020-01-01T00:00:00Z"}}}]}}}
---
{via: status, patch: {status: {containerStatuses: [{name: app, state: {terminated: {exitCode: 137, signal: 9}}}]}}}
---
{via: status, patch: {status: {containerStatuses: [{name: app, state: {running: {}}}]}}}
---
apiVersion: v1
kind: Pod
metadata: {name: probed}
spec:
  automountServiceAccountToken: false
  initContainers:
  - {name: setup, image: "busybox:1"}
  - {name: proxy, image: "envoy:latest", restartPolicy: Always, startupProbe: {grpc: {port: 9000}}}
  containers:
  - name: app
    image: nginx@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef
    livenessProbe:
      httpGet: {path: /live, port: http, scheme: HTTPS, httpHeaders: [{name: X-Probe, value: live}]}
      initialDelaySeconds: 1
      successThreshold: 1
      terminationGracePeriodSeconds: 5
    readinessProbe: {tcpSocket: {port: 80}, periodSeconds: 2, timeoutSeconds: 2, failureThreshold: 2, successThreshold: 2}
    lifecycle: {postStart: {exec: {command: [date]}}, preStop: {sleep: {seconds: 5}}}
  - {name: other, image: "localhost:5000/other"}
---
{via: status, patch: {status: {initContainerStatuses: [{name: setup, state: {running: {}}}]}}}
---
{via: status, patch: {status: {initContainerStatuses: [{name: setup, restartCount: 1, state: {terminated: {exitCode: 2}}}]}}}
---
via: status
patch:
  status:
    initContainerStatuses: [{name: setup, restartCount: 1, state: {terminated: {exitCode: 0}}}, {name: proxy, started: true, ready: true, restartCount: 2, state: {running: {}}}]
    containerStatuses: [{name: app, state: {terminated: {exitCode: 0, reason: Completed}}}, {name: other, ready: true, state: {running: {}}}]
---
{via: status, patch: {status: {phase: Failed, containerStatuses: [{name: app, state: {terminated: {exitCode: 0, reason: Completed}}}, {name: other, state: {terminated: {exitCode: 1, reason: Error}}}]}}}
---
apiVersion: v1
kind: PodTemplate
metadata: {name: environment}
template:
  metadata: {labels: {app: a}}
  spec:
    serviceAccount: robot
    imagePullSecrets: [{name: pull}]
    resourceClaims: [{name: gpu, resourceClaimName: gpu}, {name: nic, resourceClaimTemplateName: nic}]
    resources: {limits: {cpu: 2}, requests: {cpu: 1}}
    containers:
    - name: app
      image: app
      resources: {claims: [{name: gpu, request: one}], limits: {cpu: 1}, requests: {cpu: 1}}
      envFrom: [{prefix: A_, configMapRef: {name: settings}}, {secretRef: {name: keys}}]
      env:
      - {name: PLAIN, value: text}
      - {name: NODE, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: spec.nodeName}}}
      - {name: LABEL, valueFrom: {fieldRef: {fieldPath: "metadata.labels['app']"}}}
      - {name: CPU, valueFrom: {resourceFieldRef: {resource: limits.cpu, divisor: 1}}}
      - {name: SETTING, valueFrom: {configMapKeyRef: {name: settings, key: a}}}
      - {name: KEY, valueFrom: {secretKeyRef: {name: keys, key: a}}}
---
{patch: {template: {spec: {containers: [{name: app, restartPolicy: Always, livenessProbe: {exec: {command: [a]}, tcpSocket: {port: 1}}, readinessProbe: {exec: {command: [a]}, terminationGracePeriodSeconds: 1}}]}}}}
---
{patch: {template: {spec: {initContainers: [{name: i, image: i, lifecycle: {preStop: {}}, livenessProbe: {}, resizePolicy: [{resourceName: cpu, restartPolicy: NotRequired}]}], ephemeralContainers: [{name: e, image: e}]}}}}
---
{patch: {template: {spec: {containers: [{name: app, env: [{name: PLAIN, valueFrom: {fieldRef: {fieldPath: status.phase}}}], resources: {limits: {pods: 1, gpu: 1, example.com/a: 500m}}}]}}}}
---
{patch: {template: {spec: {containers: [{name: app, resources: {limits: {memory: 100m}}, ports: [{containerPort: 1, name: a}]}, {name: b, image: b, ports: [{containerPort: 1, name: a}]}]}}}}
