apiVersion: v1
kind: Service
metadata: {name: balanced}
spec:
  type: LoadBalancer
  selector: {app: web}
  ports: [{name: http, port: 80, targetPort: http, protocol: TCP, appProtocol: http}, {name: dns, port: 53, targetPort: 53, protocol: UDP}]
  externalIPs: [192.0.2.1]
  externalTrafficPolicy: Local
  internalTrafficPolicy: Local
  trafficDistribution: PreferClose
  loadBalancerClass: example.com/lb
  loadBalancerSourceRanges: [192.0.2.0/24]
  sessionAffinity: ClientIP
  sessionAffinityConfig: {clientIP: {timeoutSeconds: 60}}
status: {loadBalancer: {ingress: [{ip: 192.0.2.9, ipMode: Proxy}, {hostname: lb.example.com}]}}
---
{patch: {spec: {loadBalancerSourceRanges: null, type: NodePort}}}
---
{patch: {spec: {type: ClusterIP, externalIPs: null}}}
---
{patch: {spec: {clusterIP: None}}}
---
{patch: {spec: {type: ExternalName, externalName: example.com}}}
---
{apiVersion: v1, kind: Service, metadata: {name: headless}, spec: {clusterIP: None, type: ClusterIP, selector: {app: db}, ipFamilies: [IPv4], ipFamilyPolicy: SingleStack}}
---
{apiVersion: v1, kind: Service, metadata: {name: alias}, spec: {type: ExternalName, externalName: example.com.}}
---
apiVersion: v1
kind: Endpoints
metadata: {name: web}
subsets:
- addresses: [{ip: 10.1.0.3, hostname: a, nodeName: a}, {ip: 10.1.0.2}]
  notReadyAddresses: [{ip: 10.1.0.4}]
  ports: [{name: http, port: 80, appProtocol: http}, {name: dns, port: 53, protocol: UDP}]
---
{patch: {subsets: [{addresses: [{ip: 127.0.0.1}, {ip: 169.254.0.1}, {ip: 0.0.0.0}]}]}}
---
{patch: {subsets: [{addresses: [{ip: 010.1.0.2}]}]}}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: web, labels: {a: b}}
addressType: IPv4
ports: [{name: http, port: 80, protocol: TCP, appProtocol: http}]
endpoints: [{addresses: [10.1.0.2], hostname: a, nodeName: a, zone: a, hints: {forZones: [{name: a}], forNodes: [{name: a}]}}]
---
{patch: {endpoints: [{addresses: ["fd00::1", 127.0.0.1]}]}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: web, annotations: {kubernetes.io/ingress.class: nginx}}
spec:
  ingressClassName: nginx
  defaultBackend: {resource: {apiGroup: example.com, kind: Bucket, name: a}}
  tls: [{hosts: ["*.example.com"], secretName: a}]
  rules:
  - host: a.example.com
    http:
      paths:
      - {path: /a, pathType: Prefix, backend: {service: {name: a, port: {number: 80}}}}
      - {path: /b, pathType: ImplementationSpecific, backend: {service: {name: b, port: {name: http}}}}
status: {loadBalancer: {ingress: [{ip: 192.0.2.9}, {hostname: lb.example.com}]}}
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: kinds}
spec: {controller: example.com/ingress, parameters: {apiGroup: example.com, kind: Settings, name: a, scope: Namespace, namespace: a}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: web}
spec:
  podSelector: {matchLabels: {app: web}}
  policyTypes: [Ingress, Egress]
  ingress: [{from: [{podSelector: {}, namespaceSelector: {matchLabels: {a: b}}}], ports: [{port: http}]}]
  egress: [{to: [{ipBlock: {cidr: 10.0.0.0/8, except: [10.1.0.0/16]}}], ports: [{port: 80, endPort: 90, protocol: UDP}]}]
---
{apiVersion: networking.k8s.io/v1, kind: IPAddress, metadata: {name: 192.0.2.77}, spec: {parentRef: {group: example.com, resource: gateways, namespace: a, name: b}}}
---
{apiVersion: networking.k8s.io/v1, kind: ServiceCIDR, metadata: {name: kinds}, spec: {cidrs: ["fd00:77::/112"]}, status: {conditions: [{type: Ready, status: "False", reason: A, message: "", lastTransitionTime: "2020-01-01T00:00:00Z"}]}}
---
{patch: {spec: {cidrs: ["fd00:77::/112", "fd00:78::/112"]}}}
