apiVersion: v1
kind: PersistentVolume
metadata: {name: kinds-local}
spec:
  capacity: {storage: 1000}
  accessModes: [ReadWriteOnce, ReadOnlyMany]
  persistentVolumeReclaimPolicy: Recycle
  storageClassName: fast
  volumeMode: Block
  claimRef: {namespace: a, name: b}
  local: {path: /mnt/a}
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: host, operator: In, values: [a]}]}]}}
status: {phase: Bound, reason: Why}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: kinds-csi}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOncePod]
  volumeAttributesClassName: gold
  csi: {driver: disk.example.com, volumeHandle: a, controllerExpandSecretRef: {name: a, namespace: a}, nodeStageSecretRef: {name: a, namespace: a}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: kinds-iscsi}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteMany]
  iscsi: {targetPortal: nas, iqn: "iqn.2001-04.com.example:a", lun: 1, secretRef: {name: a}, initiatorName: "iqn.2001-04.com.example:b"}
---
{patch: {spec: {iscsi: null, gcePersistentDisk: {partition: 300}, nfs: {}, cephfs: {}}}}
---
{patch: {spec: {iscsi: null, hostPath: {path: /}, persistentVolumeReclaimPolicy: Recycle}}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1000}}
  storageClassName: fast
  volumeAttributesClassName: gold
  volumeMode: Filesystem
  selector: {matchLabels: {a: b}}
  dataSource: {apiGroup: snapshot.storage.k8s.io, kind: VolumeSnapshot, name: a}
status:
  phase: Bound
  accessModes: [ReadWriteOnce]
  capacity: {storage: 1000}
  allocatedResources: {storage: 1000}
  allocatedResourceStatuses: {storage: NodeResizePending}
  currentVolumeAttributesClassName: gold
---
{patch: {spec: {volumeName: disk}}}
---
{patch: {spec: {volumeName: other}}}
---
{patch: {spec: {resources: {requests: {storage: 10}}}}}
---
{patch: {spec: {volumeAttributesClassName: null}}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: copy, annotations: {volume.beta.kubernetes.io/storage-class: slow}}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
  dataSourceRef: {kind: PersistentVolumeClaim, name: data}
---
{patch: {spec: {storageClassName: fast}}}
---
{patch: {spec: {storageClassName: slow}}}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: kinds}
provisioner: example.com/Disk
parameters: {type: ssd}
reclaimPolicy: Retain
volumeBindingMode: WaitForFirstConsumer
allowVolumeExpansion: true
allowedTopologies: [{matchLabelExpressions: [{key: zone, values: [a]}]}]
---
{apiVersion: storage.k8s.io/v1, kind: VolumeAttributesClass, metadata: {name: kinds}, driverName: disk.example.com, parameters: {iops: "1"}}
---
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: kinds.example.com}
spec: {attachRequired: false, podInfoOnMount: true, fsGroupPolicy: File, volumeLifecycleModes: [Ephemeral], tokenRequests: [{audience: a, expirationSeconds: 600}]}
---
apiVersion: storage.k8s.io/v1
kind: CSINode
metadata: {name: kinds}
spec: {drivers: [{name: disk.example.com, nodeID: a, topologyKeys: [zone], allocatable: {count: 1}}]}
---
{apiVersion: storage.k8s.io/v1, kind: CSIStorageCapacity, metadata: {name: a}, storageClassName: fast, capacity: 1, nodeTopology: {matchLabels: {zone: a}}}
---
apiVersion: storage.k8s.io/v1
kind: VolumeAttachment
metadata: {name: kinds}
spec: {attacher: disk.example.com, nodeName: a, source: {persistentVolumeName: a}}
status: {attached: true, attachError: {message: a}}
---
apiVersion: storage.k8s.io/v1
kind: VolumeAttachment
metadata: {name: kinds-inline}
spec: {attacher: a, nodeName: a, source: {inlineVolumeSpec: {accessModes: [ReadWriteOnce], csi: {driver: a, volumeHandle: a}}}}
