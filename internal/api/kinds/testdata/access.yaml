{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: "a:b"}, rules: [{apiGroups: [""], resources: [pods], resourceNames: [a], verbs: [get]}]}
---
{patch: {rules: [{nonResourceURLs: [/a], resources: [pods], verbs: [get]}]}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: kinds}
rules: [{nonResourceURLs: [/a], verbs: [get]}]
aggregationRule: {clusterRoleSelectors: [{matchLabels: {a: b}}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: a}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: a}
subjects: [{kind: User, name: a, apiGroup: rbac.authorization.k8s.io}, {kind: Group, name: b}, {kind: ServiceAccount, name: c}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: kinds}
roleRef: {kind: ClusterRole, name: kinds}
subjects: [{kind: ServiceAccount, name: c, namespace: kinds-access}]
---
apiVersion: certificates.k8s.io/v1
kind: CertificateSigningRequest
metadata: {name: kinds}
spec:
  request: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0KTUlHT01FSUNBUUF3RHpFTk1Bc0dBMVVFQXd3RWFtRnVaVEFxTUFVR0F5dGxjQU1oQUhXYU1hZGNwUUROWUkwdgpZS0Q1STlWTFc3Vkx5VjdOa29XTEVIU2hKamMwb0FBd0JRWURLMlZ3QTBFQVFILyt2WjFuWGVsUGhSNmJEblZYCnZaNkk4TVhXY3Y1bFR2b0t2aFRqT1Bqdi82dFhzTlhQM3VEVU5URTJCakxMakdhb2FaVHJVOWNtTmpvSXFTTUcKQ2c9PQotLS0tLUVORCBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0K
  signerName: example.com/signer
  expirationSeconds: 600
  usages: [client auth]
status: {conditions: [{type: Checked, status: "True"}]}
---
{via: status, patch: {status: {conditions: [{type: Approved, status: "True"}]}}}
---
{via: approval, patch: {status: {conditions: [{type: Approved, status: "True"}, {type: Denied, status: "True"}]}}}
---
{via: approval, patch: {status: {conditions: [{type: Approved, status: "True"}], certificate: YQ==}}}
---
{via: approval, patch: {status: {conditions: [{type: Approved, status: "True"}]}}}
---
{via: approval, patch: {status: {conditions: null}}}
---
{via: status, patch: {status: {conditions: [{type: Failed, status: "True"}, {type: Approved, status: "True", reason: Changed}]}}}
---
{via: status, patch: {status: {certificate: YQ==}}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: kinds}
webhooks:
- name: check.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Ignore
  matchPolicy: Exact
  timeoutSeconds: 1
  clientConfig: {service: {namespace: a, name: a, path: /a, port: 443}}
  rules: [{operations: [CREATE], apiGroups: [kinds.example.com], apiVersions: ["*"], resources: [widgets/*], scope: Namespaced}]
  objectSelector: {matchLabels: {a: b}}
  matchConditions: [{name: a, expression: "object.a == 1"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: kinds}
webhooks:
- {name: change.example.com, admissionReviewVersions: [v1], sideEffects: NoneOnDryRun, reinvocationPolicy: IfNeeded, clientConfig: {url: "https://localhost/a"}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: kinds}
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: example.com/v1, kind: Limit}
  matchConstraints:
    resourceRules: [{operations: ["*"], apiGroups: [kinds.example.com], apiVersions: [v1], resources: ["*"], resourceNames: [a]}]
  variables: [{name: size, expression: object.size}]
  validations: [{expression: "variables.size < params.most", message: a, messageExpression: "'a'", reason: Forbidden}]
  auditAnnotations: [{key: a, valueExpression: "'a'"}]
status: {typeChecking: {expressionWarnings: [{fieldRef: "spec.validations[0].expression", warning: a}]}}
---
{patch: {spec: {variables: [{name: in, expression: "1"}], validations: [{expression: "1"}]}}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: kinds}
spec:
  policyName: kinds-absent
  validationActions: [Warn, Audit]
  paramRef: {name: a, namespace: a, parameterNotFoundAction: Allow}
  matchResources: {matchPolicy: Exact, namespaceSelector: {matchLabels: {a: b}}}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata: {name: kinds}
spec:
  type: Limited
  limited: {nominalConcurrencyShares: 1, lendablePercent: 1, borrowingLimitPercent: 1, limitResponse: {type: Queue, queuing: {queues: 16, handSize: 2, queueLengthLimit: 1}}}
status: {conditions: [{type: A, status: "True"}]}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: kinds}
spec:
  priorityLevelConfiguration: {name: catch-all}
  matchingPrecedence: 9000
  distinguisherMethod: {type: ByUser}
  rules:
  - subjects: [{kind: User, user: {name: kinds}}, {kind: Group, group: {name: kinds}}, {kind: ServiceAccount, serviceAccount: {namespace: kinds, name: "*"}}]
    resourceRules: [{verbs: [get], apiGroups: ["*"], resources: [pods], namespaces: [a]}]
    nonResourceRules: [{verbs: ["*"], nonResourceURLs: [/a/*]}]
---
only: create # Kubernetes writes its status at once, which races with the updates.
