apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: by-service}
webhooks:
- name: mutate.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig:
    service: {namespace: system, name: webhook-service, path: /mutate}
  rules:
  - {apiGroups: [example.com], apiVersions: ["*"], resources: ["*"], operations: [CREATE]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: by-url}
webhooks:
- name: validate.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig:
    url: https://webhook.invalid/validate
  rules:
  - {apiGroups: [example.com], apiVersions: ["*"], resources: ["*"], operations: [CREATE]}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Gadget, plural: gadgets}
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions: [v1]
      clientConfig:
        service: {namespace: system, name: webhook-service, path: /convert}
  versions:
  - {name: v1, served: true, storage: true, schema: &any {openAPIV3Schema: {type: object}}}
  - {name: v2, served: true, storage: false, schema: *any}
