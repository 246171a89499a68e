apiVersion: apps/v1
kind: Deployment
metadata: {name: web, annotations: {a: b}}
spec:
  replicas: 2
  minReadySeconds: 1
  revisionHistoryLimit: 1
  progressDeadlineSeconds: 60
  selector: {matchLabels: {app: web}, matchExpressions: [{key: app, operator: Exists}]}
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1, maxUnavailable: 0%}}
  template: {metadata: {labels: {app: web}}, spec: {restartPolicy: Always, containers: [{name: app, image: app}]}}
status: {observedGeneration: 1, replicas: 2, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1, unavailableReplicas: 1, collisionCount: 1}
---
{via: scale, patch: {spec: {replicas: 5}}}
---
{via: scale, patch: {spec: {replicas: -1}}}
---
{via: status, patch: {status: {collisionCount: 0}, metadata: {annotations: {c: d}}}}
---
{via: status, patch: {metadata: {annotations: {c: d}}, spec: {replicas: 9}}}
---
{patch: {spec: {strategy: {type: Recreate}, template: {spec: {activeDeadlineSeconds: 1}}}}}
---
{patch: {spec: {strategy: {rollingUpdate: {maxUnavailable: 101%, maxSurge: "7"}}}}}
---
apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: app}]}}
status: {replicas: 2, fullyLabeledReplicas: 2, readyReplicas: 1, availableReplicas: 1}
---
{via: scale, patch: {spec: {replicas: 0}}}
---
apiVersion: v1
kind: ReplicationController
metadata: {name: web}
spec:
  replicas: 2
  minReadySeconds: 1
  selector: {app: web}
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: app}]}}
status: {replicas: 2, readyReplicas: 1}
---
{via: scale, patch: {spec: {replicas: 3}}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent}
spec:
  minReadySeconds: 1
  selector: {matchLabels: {app: a}}
  updateStrategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}
  template: {metadata: {labels: {app: a}}, spec: {nodeSelector: {a: b}, containers: [{name: app, image: app}]}}
status: {desiredNumberScheduled: 3, currentNumberScheduled: 2, numberReady: 1, numberMisscheduled: 0}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: 2
  serviceName: db
  podManagementPolicy: Parallel
  revisionHistoryLimit: 1
  ordinals: {start: 1}
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}
  updateStrategy: {type: RollingUpdate, rollingUpdate: {partition: 1}}
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      hostname: db
      containers: [{name: app, image: app, volumeMounts: [{name: data, mountPath: /data}]}]
      volumes: [{name: settings, configMap: {name: settings}}]
  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]
status: {replicas: 2, readyReplicas: 1, currentReplicas: 1, availableReplicas: 1}
---
{via: scale, patch: {spec: {replicas: 3}}}
---
{apiVersion: apps/v1, kind: ControllerRevision, metadata: {name: db-1, ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, uid: a, controller: true}]}, revision: 1, data: {a: b}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec: {minAvailable: 1, unhealthyPodEvictionPolicy: AlwaysAllow, selector: {matchLabels: {app: web}}}
status: {disruptionsAllowed: 1, currentHealthy: 2, desiredHealthy: 1, expectedPods: 2}
---
{patch: {spec: {maxUnavailable: 200%}}}
