apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: kinds.example.com}
spec:
  selectors: [{cel: {expression: "device.driver == 'gpu.example.com'"}}]
  config: [{opaque: {driver: gpu.example.com, parameters: {a: b}}}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: a}
spec:
  devices:
    requests:
    - {name: one, exactly: {deviceClassName: gpu, allocationMode: ExactCount, count: 2, selectors: [{cel: {expression: "true"}}]}}
    - {name: any, firstAvailable: [{name: big, deviceClassName: gpu, allocationMode: All}]}
    constraints: [{requests: [one, any/big], matchAttribute: example.com/numa}]
    config: [{requests: [one], opaque: {driver: gpu.example.com, parameters: {}}}]
status:
  allocation:
    nodeSelector: {nodeSelectorTerms: [{matchExpressions: [{key: a, operator: Exists}]}]}
    devices: {results: [{request: one, driver: gpu.example.com, pool: a, device: a}]}
  reservedFor: [{resource: pods, name: a, uid: a}]
  devices: [{driver: gpu.example.com, pool: a, device: a, networkData: {interfaceName: eth0, ips: [10.0.0.2/24]}}]
---
{via: status, patch: {status: {allocation: {nodeSelector: null}}}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: a}
spec: {metadata: {labels: {a: b}}, spec: {devices: {requests: [{name: one, exactly: {deviceClassName: gpu, adminAccess: false}}]}}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: kinds}
spec:
  driver: gpu.example.com
  nodeName: a
  pool: {name: a/b, generation: 1, resourceSliceCount: 1}
  devices: [{name: a, attributes: {model: {string: a}, example.com/driver: {version: 1.0.0}}, capacity: {memory: {value: 1Gi}}}]
