apiVersion: batch/v1
kind: Job
metadata: {name: indexed}
spec:
  completions: 5
  parallelism: 2
  completionMode: Indexed
  backoffLimitPerIndex: 1
  maxFailedIndexes: 2
  activeDeadlineSeconds: 60
  ttlSecondsAfterFinished: 60
  managedBy: example.com/queue
  podReplacementPolicy: Failed
  podFailurePolicy:
    rules:
    - {action: FailIndex, onExitCodes: {containerName: app, operator: In, values: [1, 2]}}
    - {action: Ignore, onPodConditions: [{type: DisruptionTarget, status: "True"}]}
  template: {metadata: {labels: {a: b}}, spec: {restartPolicy: Never, containers: [{name: app, image: app}]}}
status: {active: 2, ready: 1, succeeded: 2, failed: 1, completedIndexes: "0-1", failedIndexes: "3", uncountedTerminatedPods: {succeeded: [a]}}
---
{via: status, patch: {status: {failedIndexes: "1"}}}
---
{via: status, patch: {status: {failed: 0, succeeded: 0}}}
---
{via: status, patch: {status: {conditions: [{type: Complete, status: "True"}]}}}
---
via: status
patch:
  status:
    conditions: [{type: SuccessCriteriaMet, status: "True"}, {type: Complete, status: "True"}]
    active: 0
    ready: 0
    uncountedTerminatedPods: null
    startTime: "2020-01-01T00:00:00Z"
    completionTime: "2020-01-01T00:01:00Z"
---
{via: status, patch: {status: {conditions: null, startTime: null, completionTime: null}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: leader}
spec:
  completions: 5
  completionMode: Indexed
  successPolicy: {rules: [{succeededIndexes: "0,2-3", succeededCount: 2}]}
  template: {spec: {restartPolicy: Never, containers: [{name: app, image: app}]}}
---
only: create # Kubernetes 1.34 fails with an internal error on an update that removes completions.
---
apiVersion: batch/v1
kind: Job
metadata: {name: manual}
spec:
  suspend: true
  manualSelector: true
  parallelism: 2
  selector: {matchLabels: {a: b}}
  template: {metadata: {labels: {a: b}}, spec: {restartPolicy: OnFailure, nodeSelector: {a: b}, containers: [{name: app, image: app}]}}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: nightly}
spec:
  schedule: 0 1 * * *
  timeZone: Europe/Oslo
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 10
  successfulJobsHistoryLimit: 1
  suspend: true
  jobTemplate:
    metadata: {labels: {a: b}}
    spec: {backoffLimit: 1, template: {spec: {restartPolicy: Never, containers: [{name: app, image: app}]}}}
status: {active: [{name: a}]}
---
{patch: {spec: {schedule: "TZ=UTC 0 1 * * *", timeZone: Local, jobTemplate: {spec: {manualSelector: true, selector: {}, maxFailedIndexes: 1}}}}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: web}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  minReplicas: 2
  maxReplicas: 5
  metrics:
  - {type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 50}}}
  - {type: ContainerResource, containerResource: {name: memory, container: app, target: {type: AverageValue, averageValue: 1}}}
  - {type: Pods, pods: {metric: {name: requests}, target: {type: AverageValue, averageValue: 1}}}
  - {type: Object, object: {describedObject: {apiVersion: v1, kind: Service, name: web}, metric: {name: hits}, target: {type: Value, value: 1}}}
  - {type: External, external: {metric: {name: queue, selector: {matchLabels: {a: b}}}, target: {type: AverageValue, averageValue: 1}}}
  behavior:
    scaleDown: {stabilizationWindowSeconds: 60, selectPolicy: Min, policies: [{type: Pods, value: 1, periodSeconds: 60}]}
status:
  currentReplicas: 2
  desiredReplicas: 3
  currentMetrics: [{type: Resource, resource: {name: cpu, current: {averageUtilization: 70, averageValue: 70m}}}]
  conditions: [{type: AbleToScale, status: "True"}]
---
{read: autoscaling/v1}
---
{patch: {spec: {metrics: [{type: Object, object: {describedObject: {kind: Service, name: web}, metric: {name: a}, target: {type: AverageValue, averageValue: 1}}}, {type: Pods, pods: {metric: {name: a}, target: {type: AverageValue, averageValue: 2}}}]}}}
---
{read: autoscaling/v1}
---
apiVersion: autoscaling/v1
kind: HorizontalPodAutoscaler
metadata: {name: old}
spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, maxReplicas: 5, targetCPUUtilizationPercentage: 50}
status: {currentReplicas: 2, desiredReplicas: 2, currentCPUUtilizationPercentage: 10}
---
{read: autoscaling/v2}
